package link

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// Script is Lua source and its SHA-1.
type Script struct{ Source, Hash string }

// NewScript hashes source.
func NewScript(source string) Script { return Script{source, redis.NewScript(source).Hash()} }

// ByHash returns a command that runs the script if Redis knows it.
func (s Script) ByHash(keys []string, args ...any) *redis.Cmd {
	return evalCommand("evalsha", s.Hash, keys, args)
}

// BySource returns a command that sends the script and runs it.
func (s Script) BySource(keys []string, args ...any) *redis.Cmd {
	return evalCommand("eval", s.Source, keys, args)
}

func evalCommand(name, script string, keys []string, args []any) *redis.Cmd {
	all := append(make([]any, 0, 3+len(keys)+len(args)), name, script, len(keys))
	for _, key := range keys {
		all = append(all, key)
	}
	return redis.NewCmd(context.Background(), append(all, args...)...)
}

// UnknownScript reports whether err says that Redis does not know a script's hash.
func UnknownScript(err error) bool { return err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") }

// Eval runs a Lua script, and sends its source if Redis does not know its hash.
func (l *Link) Eval(ctx context.Context, script Script, keys []string, args ...any) (*redis.Cmd, error) {
	cmd := script.ByHash(keys, args...)
	err := l.Do(ctx, keys[0], cmd)
	if UnknownScript(err) {
		cmd = script.BySource(keys, args...)
		err = l.Do(ctx, keys[0], cmd)
	}
	return cmd, err
}
