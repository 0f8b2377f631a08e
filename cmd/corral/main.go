// Corral purges a fleet's cache and shows its instances, for scripts and for
// programs in other languages. Run it with -h for its usage.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/redis/go-redis/v9/logging"

	"github.com/corral/corral/middleware"
)

// result is what -json prints, and what the text is made from.
type result struct {
	// OK is set if the purge was confirmed, or the instances were listed.
	OK        bool                  `json:"ok"`
	Namespace string                `json:"namespace"`
	Command   string                `json:"command,omitempty"`
	Arguments []string              `json:"arguments,omitempty"`
	Instances []middleware.Instance `json:"instances,omitzero"`
	Error     string                `json:"error,omitempty"`
}

func main() {
	logging.Disable() // go-redis would repeat each error, and none of its lines is checked for secrets
	call, err := parse(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(usage)
		return
	}
	url := os.Getenv("REDIS_URL")
	r := result{Namespace: call.namespace, Command: call.command, Arguments: call.arguments}
	if err == nil {
		r.Instances, err = call.run(url)
	}
	if r.OK = err == nil; !r.OK {
		r.Error = strings.Replace(withoutSecrets(err, url), "use PurgePrefix", "use purge-prefix", 1)
		fmt.Fprintln(os.Stderr, "corral:", r.Error)
	}
	if call.json {
		_ = json.NewEncoder(os.Stdout).Encode(r) // the exit status says the same
	} else if r.OK {
		r.print(os.Stdout)
	}
	if _, misused := errors.AsType[usageError](err); misused || errors.Is(err, middleware.ErrBadPath) {
		os.Exit(2)
	} else if !r.OK {
		os.Exit(1)
	}
}

// run purges, or else returns the instances.
func (c call) run(url string) ([]middleware.Instance, error) {
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	cache, err := open(ctx, url, c.namespace)
	if err != nil {
		return nil, err
	}
	defer cache.Close() // so that no purge of the fleet's counts this process among its receivers
	used, err := cache.InUse(ctx)
	switch {
	case err != nil:
		return nil, err
	case !used:
		return nil, fmt.Errorf("nobody has used the namespace %q on this Redis for a day; "+
			"give -namespace the app's Options.Namespace, and check the server and the database in REDIS_URL", c.namespace)
	case c.command == "status":
		return cache.Instances(ctx)
	}
	err = commands[c.command].purge(cache, ctx, c.arguments...)
	if err != nil && cache.Stats().PurgeBacklog > 0 { // the library's message promises to try again
		return nil, fmt.Errorf("the purge may not have reached Redis, so run it again: %w", cmp.Or(errors.Unwrap(errors.Unwrap(err)), err))
	}
	return nil, err
}
