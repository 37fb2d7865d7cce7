// Command lab runs a throwaway Kubernetes cluster to try swab on.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/test/lab"
)

func main() {
	lab.Init()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root := &cobra.Command{
		Use:   "lab",
		Short: "Run a throwaway Kubernetes cluster with real nodes",
		Long: `Run a throwaway Kubernetes cluster with real nodes.

Start one with "lab up" and use it from another terminal. If several are up,
set SWAB_LAB to the directory of the one you mean.`,
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(upCommand(), runCommand(), onCommand(), kubeletCommand(), rebootCommand(), loadCommand(),
		cleanCommand(), toolsCommand())
	return root.ExecuteContext(ctx)
}
