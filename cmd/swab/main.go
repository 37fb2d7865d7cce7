// Command swab removes what Kubernetes leaves behind, and says why the rest is still there.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/swab-gc/swab/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a report of what was done. The second ends the process.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.RunAs(ctx, os.Args[0], os.Args[1:], cli.Streams{Out: os.Stdout, Err: os.Stderr}))
}
