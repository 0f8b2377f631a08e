package purge

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/link"
)

// causes explains the words in which open.lua says why an epoch ended.
var causes = map[string]string{
	"missing":    "the purge log was gone from Redis: flushed, evicted, or lost in a restart",
	"replaced":   "Redis has restarted or failed over, or the log's slot has moved, so the log may lack a purge",
	"rewound":    "Redis has gone back to an earlier state of the purge log",
	"scripts":    "Redis has forgotten its scripts, which without INFO is the sign of a restart",
	"unverified": "the purge log was kept without INFO, so a restart may have gone unnoticed",
	"":           "an instance of an earlier release has begun the purge log anew",
}

const missingRecords = "purge records are gone from Redis: evicted, or trimmed to PurgeLogSize before this instance read them"

// opened is the reply of a script that begins with open.lua.
type opened struct {
	epoch uint64
	cause string   // why the epoch before it ended
	rest  []string // the script's own part
}

// eval runs a script that begins with open.lua, and reports what Redis lacks.
func (l *Log) eval(ctx context.Context, script link.Script, own ...any) (opened, error) {
	known, newEpoch := l.Stamp(), 1+rand.Uint64N(1<<53)
	args := func(forgotten string) []any {
		return append([]any{l.link.Everyone(), newEpoch, known.Epoch, known.Seq, lifetime.Milliseconds(), forgotten}, own...)
	}
	cmd, err := l.send(ctx, script, args)
	if err != nil {
		return opened{}, err
	}
	reply, err := cmd.StringSlice()
	if err != nil || len(reply) < 3 {
		return opened{}, errReply
	}
	epoch, err := strconv.ParseUint(reply[0], 10, 64)
	if err != nil {
		return opened{}, errReply
	}
	l.reportLacks(reply[2])
	// An instance that knew the old epoch logs its end when it leaves it.
	if known.Epoch == 0 && epoch == newEpoch && reply[1] != "missing" {
		l.logLoss(causes[reply[1]])
	}
	return opened{epoch, causes[reply[1]], reply[3:]}, nil
}

// send runs a script by its hash, or else by its source. Redis keeps no scripts
// across a restart, so one that it has run in this epoch and no longer knows
// betrays a restart even where INFO is refused. args is told of that epoch.
func (l *Log) send(ctx context.Context, script link.Script, args func(forgotten string) []any) (*redis.Cmd, error) {
	state := l.keys[0]
	cmd := script.ByHash(l.keys, args("")...)
	if err := l.link.Do(ctx, state, cmd); !link.UnknownScript(err) {
		return cmd, err
	}
	ran := redis.NewStringSliceCmd(ctx, "hmget", state, ranField(script))
	var forgotten string
	if err := l.link.Do(ctx, state, ran); err == nil {
		forgotten = strings.Join(ran.Val(), "")
	} else if !link.WrongType(err) {
		return nil, err
	}
	// Another instance may have sent the script, and written that field, meanwhile.
	cmd = script.ByHash(l.keys, args("")...)
	if err := l.link.Do(ctx, state, cmd); !link.UnknownScript(err) {
		return cmd, err
	}
	cmd = script.BySource(l.keys, args(forgotten)...)
	return cmd, l.link.Do(ctx, state, cmd)
}

// ranField names the field of the state that holds the epoch in which a script last ran.
func ranField(script link.Script) string { return "ran:" + script.Hash }

func (l *Log) reportLacks(lacks string) {
	refused := strings.Contains(lacks, "p")
	l.publishRefused.Store(refused)
	if refused {
		l.link.ReportChannels("PUBLISH")
	}
	if strings.Contains(lacks, "i") {
		l.link.Report(link.NoInfo, "Redis refuses INFO in scripts, so a purge that a failover loses goes unnoticed "+
			"if the new primary knows corral's scripts; grant corral's user +info")
	}
}

func (l *Log) logLoss(cause string) {
	l.link.Log(slog.LevelWarn, "the cache has been emptied", "cause", cause)
}
