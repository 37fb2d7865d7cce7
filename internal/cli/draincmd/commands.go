// Package draincmd is the command line of swab drain, drained and undrain.
package draincmd

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/drain/plan"
)

// Drained makes the command swab drained.
func Drained() *cobra.Command {
	var f drainFlags
	var options drain.VerifyOptions
	command := &cobra.Command{
		Use: "drained NODE...", Short: "Say whether nodes are drained, and name what is left",
		Long: `Say whether nodes are cordoned and have only the pods that 'swab drain' would leave. It changes nothing,
and works with the kubelet's own credentials.

Exit codes: 0 drained; 3 not drained; 1 it could not be seen, or there is no such node; 2 wrong usage.`,
		Example: `  swab drained node1
  swab drained -l pool=old
  swab drained node1 --wait 10m --kubeconfig /etc/kubernetes/kubelet.conf`,
		RunE: func(command *cobra.Command, args []string) error {
			if options.Retries < 0 {
				return errors.New("--retries cannot be negative")
			}
			if err := f.completeSelection(command); err != nil {
				return err
			}
			nodes, err := f.connect(command, args)
			if err != nil {
				return err
			}
			result := f.drainer.Verify(command.Context(), options, nodes...)
			return f.finish(command, result, nodesSummary)
		},
	}
	f.register(command)
	f.registerSelection(command)
	flags := command.Flags()
	flags.IntVar(&options.Retries, "retries", 5, "how often to try again after a passing error, which 401, 403 and 404 are not")
	cmdutil.AddDurationFlag(flags, &options.RetryInterval, "retry-interval", 10*time.Second, "the pause before each retry")
	cmdutil.AddDurationFlag(flags, &options.Timeout, "timeout", time.Minute, "give up on a check, with its retries, after this long")
	cmdutil.AddDurationFlag(flags, &options.Wait, "wait", 0, "wait this long for the node to become drained")
	return command
}

// Undrain makes the command swab undrain.
func Undrain() *cobra.Command {
	var f drainFlags
	var allTaints bool
	command := &cobra.Command{
		Use: "undrain NODE...", Short: "Undo what drain did to nodes, and only that",
		Long: `Remove the taint that a drain has set, and the cordon and the label for load balancers if 'swab drain' set those too.
Put back any replica count that a surge for the node has left raised.

Exit codes: 0 done; 1 it failed; 2 wrong usage.`,
		Example: `  swab undrain node1
  swab undrain -l pool=old`,
		RunE: func(command *cobra.Command, args []string) error {
			nodes, err := f.connect(command, args)
			if err != nil {
				return err
			}
			if f.dryRun != dryRunNone {
				f.drainer = f.drainer.DryRun(f.dryRun == dryRunServer)
			}
			var result plan.Result
			if allTaints {
				result = f.drainer.RemoveAllTaints(command.Context())
			} else {
				result = f.drainer.Undrain(command.Context(), nodes...)
			}
			if f.dryRun != dryRunNone {
				result.Items, result.Planned = plan.AsPlanned(result.Items), true
			}
			return f.finish(command, result, undrainSummary)
		},
	}
	f.register(command)
	f.registerDryRun(command, "say what would be undone and change nothing")
	command.Flags().BoolVar(&allTaints, "all-taints", false, "remove the taint from every node, and leave all cordons")
	someNodes := command.Args
	command.Args = func(command *cobra.Command, args []string) error {
		if !allTaints {
			return someNodes(command, args)
		}
		if len(args) > 0 || command.Flags().Changed("selector") {
			return errors.New("--all-taints takes every node; give no names and no --selector")
		}
		return nil
	}
	return command
}
