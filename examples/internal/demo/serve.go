package demo

import (
	"context"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"
)

const shutdownTimeout = 10 * time.Second

var addr = flag.String("addr", "127.0.0.1:8080", "`address` to listen on; port 0 picks a free one")

func parseFlags() {
	if !flag.Parsed() {
		flag.Parse()
	}
}

// Serve serves h at the -addr flag until SIGINT or SIGTERM, and then lets open
// requests finish. First it prints the curl lines to try, with its own address
// for $URL and with their comments aligned:
//
//	demo.Serve(mux, "curl -i $URL/a # miss: the handler runs", "curl -i $URL/a # hit")
//
// The examples' test sends each line, and holds it to a comment that begins
// with "miss" or "hit".
func Serve(h http.Handler, curls ...string) error {
	parseFlags()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		return fmt.Errorf("%w; choose another address with -addr", err)
	}
	server := &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	announce("http://"+listener.Addr().String(), curls)

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	stop() // so that a second signal ends the process at once
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	return server.Shutdown(ctx)
}

func announce(url string, curls []string) {
	fmt.Printf("Listening on %s\n\nTry these in order, and watch Cache-Status:\n\n", url)
	columns := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fill := strings.NewReplacer("$URL", url, " # ", "\t# ")
	for _, curl := range curls {
		fmt.Fprintln(columns, " ", fill.Replace(curl))
	}
	_ = columns.Flush()
	fmt.Println("\nPress Ctrl-C to stop.")
}
