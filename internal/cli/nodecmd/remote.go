package nodecmd

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/node/remote"
	"github.com/swab-gc/swab/internal/report"
)

// attachedFlag tells swab on a node that another swab has started it. It then stops when its standard input closes.
const attachedFlag = "attached"

// remoteFlags are those that reach a node through the API server.
type remoteFlags struct {
	remote.Options
	connection *genericclioptions.ConfigFlags
	// needNode names the flags that mean nothing without --node.
	needNode []string
}

// register comes after the flags of a pass, whose --kubeconfig it shares.
func (f *remoteFlags) register(command *cobra.Command, kubeconfig *string) {
	flags, own := command.Flags(), map[string]bool{"node": true}
	flags.VisitAll(func(flag *pflag.Flag) { own[flag.Name] = true })
	flags.StringVar(&f.Node, "node", "", "run on the node of this `name`, through the API server, and not on this machine")
	flags.StringVar(&f.Image, "image", "", "with --node, swab's `image` for a short-lived pod, in case the node has no agent")
	f.connection = cmdutil.AddConnectionFlags(command, true)
	f.connection.KubeConfig = kubeconfig
	flags.Lookup("namespace").Usage = "with --node, the namespace for the short-lived pod"
	flags.VisitAll(func(flag *pflag.Flag) {
		if !own[flag.Name] {
			f.needNode = append(f.needNode, flag.Name)
		}
	})
	cobra.CheckErr(command.RegisterFlagCompletionFunc("node", cmdutil.CompleteNames(f.connection, "nodes")))
}

// check keeps a command line that was meant for another machine from running on this one.
func (f *remoteFlags) check(flags *pflag.FlagSet) error {
	switch i := slices.IndexFunc(f.needNode, flags.Changed); {
	case !flags.Changed("node") && i >= 0:
		return fmt.Errorf("--%s needs --node; without that, this command works on the machine that it runs on", f.needNode[i])
	case !flags.Changed("node"):
		return nil
	case len(validation.IsDNS1123Subdomain(f.Node)) > 0:
		return fmt.Errorf("--node %q is not a node name: those are lower-case DNS names", f.Node)
	case flags.Changed("node-name") && flags.Lookup("node-name").Value.String() != f.Node:
		return errors.New("--node and --node-name name different nodes")
	}
	return nil
}

// remoteArgs is the command line for the node. It names the node, so that swab refuses to run on any other.
func (c *passCommand) remoteArgs() []string {
	args := []string{"node", c.command.Name(), "--output=json", "--node-name=" + c.remote.Node, "--timeout=" + c.flags.timeout.String()}
	c.shared.VisitAll(func(flag *pflag.Flag) {
		value := flag.Value.String()
		if _, isList := flag.Value.(pflag.SliceValue); isList {
			value = value[1 : len(value)-1] // Within the brackets it is quoted as it has to be typed.
		}
		if flag.Changed && !slices.Contains([]string{"kubeconfig", "node-name", "timeout"}, flag.Name) {
			args = append(args, "--"+flag.Name+"="+value)
		}
	})
	if c.bundle != "" {
		args = append(args, "--bundle=-")
	}
	return args
}

func (c *passCommand) runRemote() error {
	reply, err := c.askNode()
	if err != nil {
		return c.output.Finish(report.NothingSeen("node", err))
	}
	// This includes what the node could not see.
	for line := range strings.Lines(reply.Stderr.String()) {
		fmt.Fprintln(c.command.ErrOrStderr(), report.Printable(strings.TrimSuffix(line, "\n")))
	}
	// A crash of a Go program has the same exit code.
	if reply.Code == report.ExitUsage && strings.HasSuffix(reply.Stderr.String(), " --help'.\n") {
		return fmt.Errorf("swab on node %s has refused these flags; it may be of another release, or have variables that conflict with them", c.remote.Node)
	}
	r, err := report.Parse(reply.Stdout.Bytes())
	if err != nil {
		return c.output.Finish(report.NothingSeen("node", fmt.Errorf("swab exited with %d there, and its report cannot be read: %w", reply.Code, err)))
	}
	return cmdutil.End(c.command, c.print(r, reply.Stdout.Bytes()), nil, r.ExitCode())
}

func (c *passCommand) askNode() (*remote.Reply, error) {
	ctx, options := c.command.Context(), c.remote.Options
	config, err := c.remote.connection.ToRESTConfig()
	if err == nil {
		options.Namespace, _, err = c.remote.connection.ToRawKubeConfigLoader().Namespace()
	}
	if err != nil {
		return nil, &report.UnseenError{Source: "kubeconfig", Err: err}
	}
	options.Limit, options.Say = c.flags.timeout, func(text string) { fmt.Fprintln(c.command.ErrOrStderr(), "swab:", report.Printable(text)) }
	pod, err := remote.Open(ctx, config, options)
	if err != nil {
		return nil, err
	}
	defer pod.Close(ctx)
	reply, err := pod.Run(ctx, slices.Insert(c.remoteArgs(), 2, "--"+attachedFlag))
	switch {
	case err != nil || reply.Code != report.ExitUsage || !strings.Contains(reply.Stderr.String(), "unknown flag: --"+attachedFlag):
		return reply, err
	case c.flags.sweep.Policy != nil:
		return nil, &report.UnseenError{
			Source: "agent", Err: errors.New("it is of an older release, in which a sweep by hand ignores the agent's limits"), Remedy: "upgrade the agent; a scan works without that",
		}
	}
	return pod.Run(ctx, c.remoteArgs())
}

// waitCommand keeps the short-lived pod running. Swab's image has no other program.
func waitCommand() *cobra.Command {
	return &cobra.Command{
		Use: "wait DURATION", Short: "Do nothing for a while", Example: "  swab node wait 5m", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			duration, err := time.ParseDuration(args[0])
			backoff.Sleep(command.Context(), duration)
			return err
		},
	}
}
