package nodecmd

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/node/disk"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/report/table"
)

func diskCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "disk", Short: "Say what fills this node's disk", Args: cobra.NoArgs,
		Long: `Say what fills this node's disk, with the largest first: images, each pod's writable layers, logs and emptyDirs,
expired containerd leases, and what a sweep would free. It changes nothing. Run it as root on the node.

Exit codes: 0 everything was measured; 1 something could not be seen; 2 wrong usage.`,
		Example: `  swab node disk
  swab node disk -o json`,
	}
	var flags passFlags
	// It takes those flags of a scan that say where the node's files are, and what is garbage among them.
	scan, shared := pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.register(scan)
	for _, name := range []string{"runtime-endpoint", "kubelet-root", "node-name", "kubeconfig", "min-age", "timeout", "pod-log-dir", "static-pod-path"} {
		shared.AddFlag(scan.Lookup(name))
	}
	command.Flags().AddFlagSet(shared)
	output := cmdutil.AddOutputFlags(command, cmdutil.Wide)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if _, err := cmdutil.SetFromEnvironment(shared, os.Getenv); err != nil {
			return err
		}
		if err := flags.complete(); err != nil {
			return err
		}
		_, isTerminal := output.Terminal()
		usage := measureDisk(command.Context(), flags)
		return cmdutil.End(command, output.Print(cmdutil.Result{
			Text: func(style table.Style) string {
				return usage.Text(style, isTerminal && os.Getenv("TERM") != "dumb")
			},
			Document: func(w io.Writer, format report.Format) error { return report.WriteValue(w, format, usage) },
		}), usage.Unseen, usage.ExitCode())
	}
	return command
}

func measureDisk(ctx context.Context, flags passFlags) disk.Usage {
	ctx, cancel := context.WithTimeoutCause(ctx, flags.timeout, fmt.Errorf("not finished within the --timeout of %s", flags.timeout))
	defer cancel()
	limitHeap(100)
	flags.node.KubeletFallback = true
	n, err := node.Open(ctx, flags.node)
	if err != nil {
		return disk.NothingSeen(err)
	}
	defer n.Close()
	return n.Disk(ctx, flags.sweep)
}
