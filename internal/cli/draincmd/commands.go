// Package draincmd is the command line of swab drain, drained and undrain.
package draincmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// planTimeout makes a dry run end even without --timeout.
const planTimeout = 2 * time.Minute

type drainRun struct {
	drainFlags
	dryRun      string
	gracePeriod int64
	timeout     time.Duration
}

// Drain makes the command swab drain.
func Drain() *cobra.Command {
	var r drainRun
	command := &cobra.Command{
		Use: "drain NODE...", Short: "Empty nodes in priority order",
		Long: `Cordon nodes and evict their pods in waves, by the annotation ` + plan.PriorityKey + `, highest first.
Unannotated pods have priority 0. DaemonSet pods stay unless they are annotated.

Exit codes: 0 drained, or a plan without blockers; 3 pods are left, or the plan has blockers; 1 it failed; 2 wrong usage.`,
		Example: `  swab drain node1 --dry-run
  swab drain node1 --delete-emptydir-data --timeout 10m
  swab drain -l pool=old --concurrency 2 --force-after 30m`,
		RunE: r.run,
	}
	r.register(command)
	r.registerNodes(command)
	r.registerSelection(command)
	flags, o := command.Flags(), &r.drainer
	flags.StringVar(&r.dryRun, "dry-run", "none", "print the plan and change nothing: client, or server to have admission and permissions checked too")
	flags.Lookup("dry-run").NoOptDefVal = "client"
	flags.Int64Var(&r.gracePeriod, "grace-period", -1, "seconds that each pod gets to stop; if negative, its own")
	flags.BoolVar(&o.DisableEviction, "disable-eviction", false, "delete pods instead of evicting them, whatever their PodDisruptionBudgets say")
	flags.IntVar(&o.Concurrency, "concurrency", 1, "how many nodes to drain at a time; all are cordoned first")
	cmdutil.AddDurationFlag(flags, &r.timeout, "timeout", 0, "give up after this long in all; 0 waits for ever, or 2m in a dry run")
	cmdutil.AddDurationFlag(flags, &o.ForceAfter, "force-after", 0, "delete pods that a PodDisruptionBudget still protects this long after their node's drain began; 0 never does")
	cmdutil.AddDurationFlag(flags, &o.VolumeTimeout, "volume-timeout", plan.DefaultVolumeTimeout, "how long to wait for a volume to detach")
	return command
}

func (r *drainRun) complete(command *cobra.Command) error {
	switch {
	case !slices.Contains([]string{"none", "client", "server"}, r.dryRun):
		return fmt.Errorf("--dry-run is client, server or none, not %q", r.dryRun)
	case r.drainer.Concurrency < 1:
		return errors.New("--concurrency must be at least 1")
	case r.drainer.VolumeTimeout == 0:
		return errors.New("--volume-timeout must be above 0; --wait-for-volumes=false turns the wait off")
	case r.timeout > 0 && r.drainer.ForceAfter >= r.timeout:
		return errors.New("--force-after must be shorter than --timeout, or it would never apply")
	case r.dryRun != "none":
		r.timeout = cmp.Or(r.timeout, planTimeout)
	}
	r.drainer.GracePeriodSeconds = &r.gracePeriod
	return r.completeSelection(command)
}

func (r *drainRun) run(command *cobra.Command, args []string) error {
	if err := r.complete(command); err != nil {
		return err
	}
	if r.gracePeriod == 0 {
		cmdutil.Warn(command, "with --grace-period 0 a pod's object goes before its containers have stopped, so neither the order nor the end of the drain is proven")
	}
	if r.timeout > 0 {
		ctx, cancel := context.WithTimeoutCause(command.Context(), r.timeout, fmt.Errorf("not finished within the --timeout of %s", r.timeout))
		defer cancel()
		command.SetContext(ctx)
	}
	display := newDrainDisplay(command.ErrOrStderr())
	r.drainer.Hooks = display.hooks()
	nodes, err := r.connect(command, args)
	if err != nil {
		return err
	}
	if r.dryRun != "none" {
		forecast := r.drainer.Plan(command.Context(), r.dryRun == "server", nodes...)
		return r.finish(command, forecast, planSummary(forecast))
	}
	result := r.drainer.Run(command.Context(), nodes...)
	display.close()
	if result.Stopped != nil {
		fmt.Fprintf(command.ErrOrStderr(), "swab: %s\n", report.Printable(result.Stopped.Error()))
	}
	if len(result.Tainted) > 0 {
		fmt.Fprintf(command.ErrOrStderr(), "swab: kubectl uncordon would leave the taint %s. To take pods again, run: %s undrain %s\n",
			object.DrainTaintKey, command.Root().DisplayName(), report.Printable(strings.Join(result.Tainted, " ")))
	}
	return r.finish(command, result, drainSummary(result))
}

// Drained makes the command swab drained.
func Drained() *cobra.Command {
	var f drainFlags
	var options drain.VerifyOptions
	command := &cobra.Command{
		Use: "drained NODE", Short: "Say whether a node is drained, and name what is left",
		Long: `Say whether a node is cordoned and has only the pods that 'swab drain' would leave. It changes nothing,
and works with the kubelet's own credentials.

Exit codes: 0 drained; 3 not drained; 1 it could not be seen, or there is no such node; 2 wrong usage.`,
		Example: `  swab drained node1
  swab drained node1 --wait 10m --kubeconfig /etc/kubernetes/kubelet.conf`,
		Args: cobra.ExactArgs(1),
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
			result := f.drainer.Verify(command.Context(), nodes[0], options)
			return f.finish(command, result, drainSummary(result))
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
		Long: `Remove the taint that a drain has set, and the cordon if 'swab drain' set that too.

Exit codes: 0 done; 1 it failed; 2 wrong usage.`,
		Example: `  swab undrain node1
  swab undrain -l pool=old`,
		RunE: func(command *cobra.Command, args []string) error {
			nodes, err := f.connect(command, args)
			if err != nil {
				return err
			}
			var result plan.Result
			if allTaints {
				result = f.drainer.RemoveAllTaints(command.Context())
			} else {
				result = f.drainer.Undrain(command.Context(), nodes...)
			}
			return f.finish(command, result, undrainSummary(result))
		},
	}
	f.register(command)
	f.registerNodes(command)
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
