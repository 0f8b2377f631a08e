package rig

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
)

// ConnectTo is a Config.Connect for a server of the test's own.
func ConnectTo(server *redistest.Server) func() redis.UniversalClient {
	return func() redis.UniversalClient { return server.Client() }
}

// CommandCalls returns how often a real server has run a command.
func CommandCalls(rdb redis.UniversalClient, command string) (n int) {
	_, _ = fmt.Sscanf(rdb.(*redis.Client).InfoMap(context.Background(), "commandstats").Item("Commandstats", "cmdstat_"+command), "calls=%d", &n)
	return n
}

// ReadCounter counts a client's first looks at an entry, alone or in pipelines.
type ReadCounter struct {
	mu sync.Mutex
	n  int
}

// Connect is a Config.Connect whose clients are counted.
func (c *ReadCounter) Connect() redis.UniversalClient {
	client := Redis.Client()
	client.AddHook(c)
	return client
}

// Reads returns the count so far.
func (c *ReadCounter) Reads() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.n
}

func (c *ReadCounter) count(cmds ...redis.Cmder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cmd := range cmds {
		switch {
		case cmd.Name() != "getrange":
		case strings.HasSuffix(fmt.Sprint(cmd.Args()[1]), ":note"):
			c.n-- // with the read before it, this is a second look
		default:
			c.n++
		}
	}
}

// DialHook is part of redis.Hook.
func (*ReadCounter) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessHook is part of redis.Hook.
func (c *ReadCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { c.count(cmd); return next(ctx, cmd) }
}

// ProcessPipelineHook is part of redis.Hook.
func (c *ReadCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error { c.count(cmds...); return next(ctx, cmds) }
}
