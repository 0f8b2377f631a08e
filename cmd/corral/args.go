package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/corral/corral/middleware"
)

const usage = `Usage: corral [flags] COMMAND

  purge TAG...          remove what has any of the tags
  expire TAG...         make it stale instead
  purge-path PATH...    remove the responses at the paths
  purge-prefix PATH...  the same, and all beneath them
  purge-all             remove everything in the namespace
  status                list the live instances

  -namespace NAME       the app's Options.Namespace (default corral)
  -json                 print one JSON object, also for a failure
  -timeout DURATION     how long to wait for the instances (default 1m)
  --                    what follows is no flag

REDIS_URL names the server, or any node of a Cluster. rediss:// is TLS.

  redis://user:password@host:6379/0
  redis://sentinel:26379?master_name=main&addr=another:26379&password=password

It exits with 0 once every live instance has the purge, 1 on a failure, and 2 on bad usage.
`

var commands = map[string]struct {
	// takes names the arguments, if there are any.
	takes string
	purge func(*middleware.Cache, context.Context, ...string) error
}{
	"purge":        {"tag", (*middleware.Cache).Purge},
	"expire":       {"tag", (*middleware.Cache).Expire},
	"purge-path":   {"path", (*middleware.Cache).PurgePath},
	"purge-prefix": {"path", (*middleware.Cache).PurgePrefix},
	"purge-all":    {"", func(c *middleware.Cache, ctx context.Context, _ ...string) error { return c.PurgeAll(ctx) }},
	"status":       {},
}

// call is a command line.
type call struct {
	namespace, command string
	arguments          []string
	json               bool
	timeout            time.Duration
}

type usageError string

func (e usageError) Error() string { return string(e) + "; see corral -h" }

// parse takes flags anywhere before a --, so that a misplaced one is never purged as a tag.
func parse(args []string) (c call, err error) {
	flags := flag.NewFlagSet("corral", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&c.namespace, "namespace", "corral", "")
	flags.BoolVar(&c.json, "json", false, "")
	flags.DurationVar(&c.timeout, "timeout", time.Minute, "")
	var words, literal []string
	if i := slices.Index(args, "--"); i >= 0 {
		args, literal = args[:i], args[i+1:]
	}
	for len(args) > 0 {
		if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
			return c, err
		} else if err != nil {
			return c, usageError(err.Error())
		}
		n := min(1, flags.NArg())
		words, args = append(words, flags.Args()[:n]...), flags.Args()[n:]
	}
	if words = append(words, literal...); len(words) == 0 {
		return c, usageError("give a command")
	}
	c.command, c.arguments = words[0], words[1:]
	return c, c.check()
}

func (c call) check() error {
	command, known := commands[c.command]
	switch {
	case c.command == "help":
		return flag.ErrHelp
	case !known:
		return usageError(fmt.Sprintf("there is no command %q", c.command))
	case command.takes == "" && len(c.arguments) > 0:
		return usageError(c.command + " takes no arguments")
	case command.takes != "" && len(c.arguments) == 0:
		return usageError(c.command + " needs at least one " + command.takes)
	case slices.Contains(c.arguments, ""):
		return usageError("a " + command.takes + " is empty, as an unset variable would be")
	case c.namespace == "" || strings.ContainsAny(c.namespace, "{}"):
		return usageError("-namespace needs a name without braces")
	case c.timeout <= 0:
		return usageError("-timeout must be positive")
	}
	return nil
}
