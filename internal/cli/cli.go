// Package cli is swab's command line: flags in, findings out.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/version"
)

// Streams is where a command writes: results to Out, everything else to Err.
type Streams struct {
	Out, Err io.Writer
}

// exitCode is the outcome of a command that has already said what there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// Run runs one command line and gives its exit code.
func Run(ctx context.Context, args []string, streams Streams) int {
	return RunAs(ctx, "swab", args, streams)
}

// RunAs is Run for a binary of any name, such as kubectl-swab.
func RunAs(ctx context.Context, program string, args []string, streams Streams) int {
	// What client-go logs by itself repeats errors that it also returns.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))

	root := rootCommand()
	root.SetArgs(adoptName(root, program, args))
	root.SetOut(streams.Out)
	root.SetErr(streams.Err)

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return report.ExitClean
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	// A command that got as far as its work ends with an exitCode. All else is about the command line.
	fmt.Fprintf(streams.Err, "swab: %s\nSee '%s --help'.\n", report.Printable(err.Error()), command.CommandPath())
	return report.ExitUsage
}

func rootCommand() *cobra.Command {
	root := group("swab", "Remove what Kubernetes leaves behind, and say why the rest is still there", `  swab scan
  swab why namespace/shop
  swab drain node1 --dry-run
  swab node scan`)
	root.SilenceErrors, root.SilenceUsage, root.Version = true, true, version.Get().String()
	// -v is verbosity to users of kubectl, so cobra must not take it.
	root.Flags().Bool("version", false, "print swab's version")
	root.AddCommand(nodeCommand(), agentCommand(), controllerCommand(), drainCommand(), drainedCommand(), undrainCommand())
	root.AddCommand(whyCommand(), treeCommand(), scanCommand(), versionCommand(), completionCommand())
	return root
}

// group makes a command that only holds others.
func group(name, short, example string) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short, Example: example, SuggestionsMinimumDistance: 2,
		// Left to itself, cobra answers a mistyped subcommand with help and exit 0.
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if similar := command.SuggestionsFor(args[0]); len(similar) > 0 {
				return fmt.Errorf("unknown command %q; did you mean %q?", args[0], similar[0])
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
		RunE: func(command *cobra.Command, _ []string) error {
			fmt.Fprint(command.ErrOrStderr(), command.Short+"\n\n"+command.UsageString())
			return exitCode(report.ExitUsage)
		},
	}
}
