// Package nodecmd is the command line of swab node and swab agent.
package nodecmd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/sweep"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/report/table"
	"github.com/swab-gc/swab/internal/version"
)

const passHelp = `Run it as root on the node, or from anywhere with --node.

It reads the same variables as the agent, such as SWAB_MIN_AGE for --min-age. A flag wins over its variable.
Exit codes: 0 nothing is left; 3 garbage or something stuck is left; 1 something could not be seen; 2 wrong usage.`

// Node makes the command swab node.
func Node() *cobra.Command {
	command := cmdutil.Group("node", "Find and remove leaks on a node", `  swab node scan
  swab node sweep --node node1 --only ipam`)
	command.AddCommand(
		diskCommand(), waitCommand(),
		newPassCommand(nil, &cobra.Command{
			Use: "scan", Short: "List what has leaked on a node",
			Long: "List what has leaked on a node, and change nothing. " + passHelp,
			Example: `  swab node scan
  swab node scan --node node1 --only cgroup -o json
  swab node scan --node node1 --bundle node1.json`,
		}),
		newPassCommand(sweep.RemoveAll{}, &cobra.Command{
			Use: "sweep", Short: "Remove what has leaked on a node",
			Long: "Remove what 'swab node scan' calls garbage, checking each thing again just before. " + passHelp,
			Example: `  swab node sweep
  swab node sweep --node node1 --remove ipam
  swab node sweep --only sandbox --min-age 1h --max-removals 20`,
		}))
	return command
}

// passCommand gives scan and sweep the same flags, so that one can be swapped for the other.
type passCommand struct {
	command *cobra.Command
	output  *cmdutil.Output
	flags   passFlags
	// shared has the flags that the agent has too. Only those are read from variables.
	shared *pflag.FlagSet
	remote remoteFlags

	verbose, attached bool
	bundle            string
}

func newPassCommand(policy sweep.Policy, command *cobra.Command) *cobra.Command {
	c := &passCommand{command: command, output: cmdutil.AddOutputFlags(command, cmdutil.Wide, cmdutil.Name), shared: pflag.NewFlagSet("", pflag.ContinueOnError)}
	c.flags.register(c.shared)
	c.flags.sweep.Policy, c.flags.node.KubeletFallback = policy, true
	flags := command.Flags()
	flags.AddFlagSet(c.shared)
	flags.BoolVarP(&c.verbose, "verbose", "v", false, "also say what was detected, and where each kind of leak was looked for; JSON and YAML always do")
	flags.BoolVar(&c.attached, attachedFlag, false, "")
	flags.Lookup(attachedFlag).Hidden = true
	if policy == nil {
		flags.StringVar(&c.bundle, "bundle", "", "also write what a bug report needs to this `file`; with -, print that in place of the findings")
	}
	c.remote.register(command, &c.flags.node.Kubeconfig)
	completeKinds(command)
	command.Args, command.RunE = cobra.NoArgs, func(*cobra.Command, []string) error { return c.run() }
	return command
}

func (c *passCommand) run() error {
	variables, err := cmdutil.SetFromEnvironment(c.shared, os.Getenv)
	if err != nil {
		return err
	}
	if c.command.Flags().Changed("bundle") && c.bundle == "" {
		return errors.New("--bundle names no file")
	}
	if err := cmp.Or(c.flags.complete(), c.remote.check(c.command.Flags())); err != nil {
		if len(variables) > 0 {
			err = fmt.Errorf("%w (the environment sets %s; a flag overrides its variable, as in --skip='')", err, strings.Join(variables, ", "))
		}
		return err
	}
	if c.remote.Node != "" {
		c.sayVariables(variables)
		return c.runRemote()
	}
	return c.runHere(variables)
}

func (c *passCommand) sayVariables(variables []string) {
	if len(variables) > 0 {
		fmt.Fprintln(c.command.ErrOrStderr(), "swab: using", report.Printable(strings.Join(variables, ", ")), "from the environment")
	}
}

func (c *passCommand) runHere(variables []string) (err error) {
	if c.bundle != "" {
		c.flags.sweep.Facts = &sweep.Facts{}
	}
	r := c.pass(variables)
	// The table's totals need this list, and nobody but another swab does.
	examined := report.ListOf("examined", r.Examined)
	var bundle bytes.Buffer
	switch facts := c.flags.sweep.Facts; {
	case facts != nil:
		err = r.WriteWith(&bundle, report.JSON, examined, report.ValueOf("swab", version.Get()), report.ValueOf("owners", facts.Owners), report.ListOf("observations", facts.Observations))
	case c.attached:
		return cmdutil.End(c.command, r.WriteWith(c.command.OutOrStdout(), report.JSON, examined), r.Unseen, r.ExitCode())
	}
	return cmdutil.End(c.command, errors.Join(err, c.print(r, bundle.Bytes())), r.Unseen, r.ExitCode())
}

func (c *passCommand) pass(variables []string) report.Report {
	ctx, cancel := context.WithTimeoutCause(c.command.Context(), c.flags.timeout, fmt.Errorf("not finished within the --timeout of %s", c.flags.timeout))
	defer cancel()
	if c.attached {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			cancel()
		}()
	}
	// A pass over a healthy node ends before its heap matters, and the limit still bounds any other.
	limitHeap(400)
	n, err := node.Open(ctx, c.flags.node)
	// Only now, because Open may start the program over.
	if c.sayVariables(variables); err != nil {
		return report.NothingSeen("node", err)
	}
	defer n.Close()
	if n.UsedKubeletFallback {
		cmdutil.Warn(c.command, "the pod's ServiceAccount may not read this node, so the kubelet's credentials are used")
	}
	if warning := c.flags.sweep.MinAgeWarning(n.Kubelet); warning != "" {
		cmdutil.Warn(c.command, warning)
	}
	return n.Sweep(ctx, c.flags.sweep)
}

// print also saves the bundle, if one was asked for.
func (c *passCommand) print(r report.Report, bundle []byte) (err error) {
	if c.bundle == "-" {
		_, err := c.command.OutOrStdout().Write(report.PrintableJSON(bundle))
		return err
	}
	if c.bundle != "" {
		// By now this process may be in the kubelet's mount namespace, and the user means a file in their own.
		err = host.InOrigin(func() error { return os.WriteFile(c.bundle, bundle, 0o600) })
	}
	result := cmdutil.ResultOf(r)
	if c.verbose && r.Detected != nil {
		result.Text = func(style table.Style) string { return style.Detected(*r.Detected) + "\n" + style.Report(r) }
	}
	return errors.Join(c.output.Print(result), err)
}

// limitHeap makes the collector work harder before a flood of leaks doubles the heap, on a node that is already ill.
// The limit is soft, and a healthy node stays far below it.
func limitHeap(gcPercent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(80 << 20)
	}
}
