// Package nodecmd is the command line of swab node and swab agent.
package nodecmd

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/node/sweep"
	"github.com/swab-gc/swab/internal/report"
)

const nodeExitCodes = `
It reads the same variables as the agent, such as SWAB_MIN_AGE for --min-age. A flag wins over its variable.
Exit codes: 0 nothing is left; 3 garbage or something stuck is left; 1 something could not be seen; 2 wrong usage.`

// Node makes the command swab node.
func Node() *cobra.Command {
	command := cmdutil.Group("node", "Find and remove leaks on the node that this runs on", `  swab node scan
  swab node sweep --only ipam`)
	command.AddCommand(
		diskCommand(),
		passCommand(nil, &cobra.Command{
			Use: "scan", Short: "List what has leaked on this node",
			Long: "List what has leaked on this node, and change nothing. Run it as root on the node.\n" + nodeExitCodes,
			Example: `  swab node scan
  swab node scan --only cgroup -o json`,
		}),
		passCommand(sweep.RemoveAll{}, &cobra.Command{
			Use: "sweep", Short: "Remove what has leaked on this node",
			Long: "Remove what 'swab node scan' calls garbage, checking each thing again just before. Run it as root on the node.\n" + nodeExitCodes,
			Example: `  swab node sweep
  swab node sweep --remove ipam
  swab node sweep --only sandbox --min-age 1h --max-removals 20`,
		}))
	return command
}

// passCommand gives scan and sweep the same flags, so that one can be swapped for the other.
func passCommand(policy sweep.Policy, command *cobra.Command) *cobra.Command {
	var flags passFlags
	var format report.Format
	var verbose bool
	// Only the flags that the agent has too are read from variables.
	shared := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.register(shared)
	command.Flags().AddFlagSet(shared)
	command.Flags().BoolVarP(&verbose, "verbose", "v", false, "also say what was detected, and where each kind of leak was looked for; JSON and YAML always do")
	cmdutil.AddOutputFlag(command, &format)
	completeKinds(command)
	command.Args = cobra.NoArgs
	command.RunE = func(command *cobra.Command, _ []string) error {
		variables, err := cmdutil.SetFromEnvironment(shared, os.Getenv)
		if err != nil {
			return err
		}
		if err := flags.complete(); err != nil {
			if len(variables) > 0 {
				err = fmt.Errorf("%w (the environment sets %s; a flag overrides its variable, as in --skip='')", err, strings.Join(variables, ", "))
			}
			return err
		}
		flags.sweep.Policy, flags.node.KubeletFallback = policy, true
		r := runPass(command, flags, variables)
		if verbose && format == report.Table && r.Detected != nil {
			fmt.Fprintln(command.OutOrStdout(), r.Detected.Table())
		}
		return cmdutil.Finish(command, r, format)
	}
	return command
}

func runPass(command *cobra.Command, flags passFlags, variables []string) report.Report {
	ctx, cancel := context.WithTimeoutCause(command.Context(), flags.timeout, fmt.Errorf("not finished within the --timeout of %s", flags.timeout))
	defer cancel()
	limitHeap()
	// A pass over a healthy node ends before its heap matters, and limitHeap still bounds any other.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
	}
	n, err := node.Open(ctx, flags.node)
	// Only now, because Open may start the program over.
	if len(variables) > 0 {
		fmt.Fprintln(command.ErrOrStderr(), "swab: using", report.Printable(strings.Join(variables, ", ")), "from the environment")
	}
	if err != nil {
		return report.NothingSeen("node", err)
	}
	defer n.Close()
	if n.UsedKubeletFallback {
		cmdutil.Warn(command, "the pod's ServiceAccount may not read this node, so the kubelet's credentials are used")
	}
	if warning := flags.sweep.MinAgeWarning(n.Kubelet); warning != "" {
		cmdutil.Warn(command, warning)
	}
	return n.Sweep(ctx, flags.sweep)
}

// limitHeap makes the collector work harder before a flood of leaks doubles the heap, on a node that is already ill.
// The limit is soft, and a healthy node stays far below it.
func limitHeap() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(80 << 20)
	}
}
