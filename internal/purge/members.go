package purge

import (
	"context"
	_ "embed"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/link"
)

var (
	//go:embed members.lua
	membersSource string
	membersScript = link.NewScript(membersSource)
)

// Members returns the instances that a purge would wait for now. The log must have a link.
func (l *Log) Members(ctx context.Context) ([]string, error) {
	cmd, err := l.link.Eval(ctx, membersScript, l.keys[:1], l.clock.Shared(l.clock.Now()).Microseconds())
	if err != nil {
		return nil, err
	}
	return cmd.StringSlice()
}

// Exists reports whether Redis holds the log, which outlives its last user by a day. The log must have a link.
func (l *Log) Exists(ctx context.Context) (bool, error) {
	cmd := redis.NewBoolCmd(ctx, "exists", l.keys[0])
	if err := l.link.Do(ctx, l.keys[0], cmd); err != nil {
		return false, err
	}
	return cmd.Val(), nil
}
