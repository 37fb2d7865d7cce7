package nodecmd

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/node/agent"
	"github.com/swab-gc/swab/internal/node/cnirepair"
	"github.com/swab-gc/swab/internal/node/host"
)

// Agent makes the command swab agent.
func Agent() *cobra.Command {
	command := &cobra.Command{
		Use: "agent", Short: "Sweep this node continuously, and repair pods that started under the wrong CNI",
		Long: "Run the node's daemon until SIGTERM: as root, or in a privileged pod with hostPID. It only reports until --mode, or the\n" +
			"node's label swab.dev/mode, is \"remove\".\n" + cmdutil.DaemonHelp,
		Example: `  swab agent
  swab agent --mode remove --only ipam,cni-cache --interval 1m
  swab agent --mode remove --cni-repair evict --cni-plugin istio-cni`,
		Args: cobra.NoArgs,
	}
	var flags agentFlags
	flags.register(command.Flags())
	completeKinds(command)
	cmdutil.CompleteFlag(command, "mode", "report", "remove")
	cmdutil.CompleteFlag(command, "cni-repair", "off", "report", "evict", "delete")
	cmdutil.CompleteFlag(command, "cni-plugin", cnirepair.KnownPlugins()...)
	shared := cmdutil.AddDaemonFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := flags.complete(); err != nil {
			return err
		}
		if err := host.StayInContainer(command.Context()); err != nil {
			return cmdutil.Fail(command, err)
		}
		ctx, cancel := host.FollowParent(command.Context())
		defer cancel()
		// The agent is on every node, and its passes are short and rare.
		limitHeap(35)
		flags.Endpoints, flags.Log = shared.Endpoints, shared.StartLog(command)
		if err := agent.Run(ctx, flags.Options); err != nil {
			return cmdutil.Fail(command, err)
		}
		return nil
	}
	return command
}

type agentFlags struct {
	agent.Options
	pass     passFlags
	selector string
}

func (f *agentFlags) register(set *pflag.FlagSet) {
	f.pass.register(set)
	f.Mode, f.Interval, f.Repair.Mode = agent.Report, 5*time.Minute, cnirepair.Report
	set.Var(cmdutil.Choice(&f.Mode, "mode", agent.Report, agent.Remove), "mode", "report changes nothing, and remove acts; the node's label swab.dev/mode overrides this")
	set.VarP(cmdutil.Duration(&f.Interval), "interval", "s", "the pause between passes, give or take a tenth; also SLEEP_INTERVAL")
	cmdutil.AddDurationFlag(set, &f.StartupDelay, "startup-delay", time.Minute, "the pause before the first pass; CNI repair does not wait for it")
	cmdutil.AddDurationFlag(set, &f.Heartbeat, "report-heartbeat", agent.DefaultHeartbeat(f.Interval),
		"how often a NodeReport that has not changed is written; with an --interval below 5m, the default is six intervals and at least 1m")
	set.Var(cmdutil.Choice(&f.Repair.Mode, "mode", cnirepair.Off, cnirepair.Report, cnirepair.Evict, cnirepair.Delete), "cni-repair",
		"what to do about pods on the wrong network: off, report, evict (within PodDisruptionBudgets) or delete; the last two need the mode remove")
	cmdutil.AddDurationFlag(set, &f.Repair.Interval, "cni-repair-interval", 5*time.Second, "the least time between two repairs")
	set.StringVar(&f.Repair.Expected.Network, "cni-network", "", "the name in the CNI configuration of a CNI other than Calico")
	set.StringSliceVar(&f.Repair.Expected.Plugins, "cni-plugin", nil,
		"the `type` of a plugin that every pod's chain must have, such as cilium-cni, flannel, istio-cni or linkerd-cni; may be repeated")
	set.StringVar(&f.selector, "cni-pod-selector", "", "the `labels` of the pod that provides --cni-network, or else the first --cni-plugin")
	set.BoolVar(&f.Repair.EmptyDir, "cni-repair-emptydir", false, "also repair pods that have an emptyDir on disk, whose data is then lost")
}

func (f *agentFlags) complete() (err error) {
	if legacy := os.Getenv("SLEEP_INTERVAL"); legacy != "" && !f.pass.set.Changed("interval") {
		if err := cmdutil.Duration(&f.Interval).Set(legacy); err != nil {
			return fmt.Errorf("invalid value %q in SLEEP_INTERVAL: %w", legacy, err)
		}
	}
	if !f.pass.set.Changed("report-heartbeat") {
		f.Heartbeat = agent.DefaultHeartbeat(f.Interval)
	}
	expected := &f.Repair.Expected
	if expected.Pods, err = labels.Parse(f.selector); err != nil {
		return fmt.Errorf("--cni-pod-selector %q: %w", f.selector, err)
	}
	switch {
	case f.Interval == 0:
		return errors.New("--interval must be more than 0")
	case expected.Network != "" && expected.Pods.Empty():
		return errors.New("--cni-network and --cni-pod-selector go together; leave out both for Calico")
	case expected.Network == "" && len(expected.Plugins) == 0 && !expected.Pods.Empty():
		return errors.New("--cni-pod-selector needs --cni-network or --cni-plugin; leave out all three for Calico")
	}
	for _, plugin := range expected.Plugins {
		if err := cnirepair.CheckPluginType(plugin); err != nil {
			return fmt.Errorf("--cni-plugin %q: %w", plugin, err)
		}
	}
	if err := f.pass.complete(); err != nil {
		return err
	}
	f.Node, f.Sweep, f.Timeout = f.pass.node, f.pass.sweep, f.pass.timeout
	return nil
}
