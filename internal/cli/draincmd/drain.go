package draincmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/report"
)

const (
	// planTimeout makes a dry run end even without --timeout.
	planTimeout = 2 * time.Minute
	// execStopTime is how long the command of --exec gets to end once it has been told to, and to close its output once it has ended.
	execStopTime = 5 * time.Second

	loadBalancerFlag = "exclude-from-load-balancers"
)

type drainRun struct {
	drainFlags
	gracePeriod                             int64
	timeout, totalTimeout, loadBalancerWait time.Duration
	exec                                    string
	// total bounds the whole run, if its length is not 0.
	total plan.TimeoutError
}

// Drain makes the command swab drain.
func Drain() *cobra.Command {
	r := drainRun{drainFlags: drainFlags{saysOutcome: true}}
	command := &cobra.Command{
		Use: "drain NODE...", Short: "Empty nodes in priority order",
		Long: `Cordon nodes and evict their pods in waves, by the annotation ` + plan.PriorityKey + ` or by --rules, highest first.
Other pods have priority 0. DaemonSet pods stay unless they are given a priority.

Exit codes: 0 drained, or a plan without blockers; 3 pods are left, or the plan has blockers; 1 it failed; 2 wrong usage.`,
		Example: `  swab drain node1 --dry-run
  swab drain node1 --delete-emptydir-data --timeout 10m
  swab drain node1 --surge
  swab drain -l pool=old --concurrency 2 --force-after 30m
  swab drain -l pool=old --rolling --exec ./patch-and-reboot.sh`,
		RunE: r.run,
	}
	r.register(command)
	r.registerSelection(command)
	r.registerDryRun(command, "print the plan and change nothing")
	flags, o := command.Flags(), &r.drainer
	flags.Int64Var(&r.gracePeriod, "grace-period", -1, "seconds that each pod gets to stop; if negative, its own")
	flags.BoolVar(&o.DisableEviction, "disable-eviction", false, "delete pods instead of evicting them, whatever their PodDisruptionBudgets say")
	flags.IntVar(&o.Concurrency, "concurrency", 1, "how many nodes to drain at a time; all are cordoned first")
	cmdutil.AddSurgeFlags(flags, &o.Surge, &o.SurgeTimeout, plan.DefaultSurgeTimeout)
	flags.BoolVar(&o.Strict, "strict", false, "refuse to start if the plan warns of what the drain will cost")
	flags.StringVar(&o.Reason, "reason", "", "why the nodes are drained; it is recorded on them")
	flags.BoolVar(&o.WaitForReplacements, "wait-for-replacements", false, "hold the next wave and the next node until the evicted pods' replacements are ready")
	flags.BoolVar(&o.Rolling, "rolling", false, "take one node at a time: cordon and drain it, run --exec, wait until it is Ready, and undrain it")
	flags.StringVar(&r.exec, "exec", "", "the shell command that --rolling runs on this machine for each drained node, whose name is in $NODE")
	cmdutil.AddDurationFlag(flags, &r.timeout, "timeout", 0, "give up after this long in all, or on each node with --total-timeout or --rolling; 0 waits for ever, or 2m in a dry run")
	cmdutil.AddDurationFlag(flags, &r.totalTimeout, "total-timeout", 0, "give up after this long in all, and make --timeout the limit for each node; 0 waits for ever")
	cmdutil.AddDurationFlag(flags, &o.ForceAfter, "force-after", 0, "delete pods that a PodDisruptionBudget still protects this long after their node's drain began; 0 never does")
	cmdutil.AddDurationFlag(flags, &o.VolumeTimeout, "volume-timeout", plan.DefaultVolumeTimeout, "how long to wait for a volume to detach")
	cmdutil.AddDurationFlag(flags, &r.loadBalancerWait, loadBalancerFlag, 0, "label each node so that cloud load balancers drop it, and with =WAIT wait that long before its first eviction")
	flags.Lookup(loadBalancerFlag).NoOptDefVal = "0s"
	return command
}

func (r *drainRun) validate(args []string) error {
	o := &r.drainer
	switch {
	case o.Concurrency < 1:
		return errors.New("--concurrency must be at least 1")
	case o.SurgeTimeout == 0:
		return errors.New("--surge-timeout must be above 0")
	case o.VolumeTimeout == 0:
		return errors.New("--volume-timeout must be above 0; --wait-for-volumes=false turns the wait off")
	case r.timeout > 0 && o.ForceAfter >= r.timeout:
		return errors.New("--force-after must be shorter than --timeout, or it would never apply")
	case r.totalTimeout > 0 && o.ForceAfter >= r.totalTimeout:
		return errors.New("--force-after must be shorter than --total-timeout, or it would never apply")
	case o.Rolling != (strings.TrimSpace(r.exec) != ""):
		return errors.New("--rolling and --exec go together: give both or neither")
	case o.Rolling && o.Concurrency > 1:
		return errors.New("--rolling takes one node at a time, so --concurrency cannot be above 1")
	case utf8.RuneCountInString(o.Reason) > plan.MaxReasonLength:
		return fmt.Errorf("--reason is longer than the limit of %d characters", plan.MaxReasonLength)
	}
	for _, arg := range args {
		if _, err := time.ParseDuration(arg); err == nil && o.LoadBalancerWait != nil {
			return fmt.Errorf("%q would be taken for a node; write --%s=%s", arg, loadBalancerFlag, arg)
		}
	}
	return nil
}

func (r *drainRun) complete(command *cobra.Command, args []string) error {
	o := &r.drainer
	if o.GracePeriodSeconds = &r.gracePeriod; command.Flags().Changed(loadBalancerFlag) {
		o.LoadBalancerWait = &r.loadBalancerWait
	}
	if err := r.validate(args); err != nil {
		return err
	}
	switch r.total = (plan.TimeoutError{Flag: "--total-timeout", Length: r.totalTimeout}); {
	case r.dryRun != dryRunNone && r.totalTimeout == 0:
		r.total = plan.TimeoutError{Flag: "--timeout", Length: cmp.Or(r.timeout, planTimeout)}
	case o.Rolling:
	case command.Flags().Changed("total-timeout"):
		o.NodeTimeout = r.timeout
	default:
		// Scripts rely on --timeout alone being the limit for the whole run.
		r.total = plan.TimeoutError{Flag: "--timeout", Length: r.timeout}
	}
	return r.completeSelection(command)
}

func (r *drainRun) run(command *cobra.Command, args []string) error {
	if err := r.complete(command, args); err != nil {
		return err
	}
	// A write to a closed stderr would end the process. An ignored signal would stay ignored in the command of --exec.
	closed := make(chan os.Signal, 1)
	signal.Notify(closed, syscall.SIGPIPE)
	defer signal.Stop(closed)
	if r.gracePeriod == 0 {
		cmdutil.Warn(command, "with --grace-period 0 a pod's object goes before its containers have stopped, so neither the order nor the end of the drain is proven")
	}
	ctx := command.Context()
	if r.total.Length > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.total.Length, r.total)
		defer cancel()
		command.SetContext(ctx)
	}
	display, stopProbe := newDrainDisplay(command.ErrOrStderr()), func() {}
	defer func() { stopProbe() }()
	r.drainer.Hooks = display.hooks()
	r.connected = func() { r.drainer.Probe, stopProbe = drain.StartProbe(ctx, r.drainer.Client, display.serverChanged) }
	nodes, err := r.connect(command, args)
	if err != nil {
		return err
	}
	var result plan.Result
	switch {
	case r.dryRun != dryRunNone:
		result = r.drainer.Plan(ctx, r.dryRun == dryRunServer, nodes...)
		stopProbe()
		return r.finish(command, result, planSummary)
	case r.drainer.Rolling:
		result = r.drainer.Roll(ctx, r.maintenance(display), nodes...)
	default:
		result = r.drainer.Run(ctx, nodes...)
	}
	stopProbe()
	if display.close(); result.Stopped != nil {
		fmt.Fprintf(command.ErrOrStderr(), "swab: %s\n", report.Printable(result.Stopped.Error()))
	}
	return r.finish(command, result, drainSummary, commandsFor(command, args).nextSteps(result)...)
}

// maintenance passes the node's name in the environment alone, so that the shell never takes it for code.
func (r *drainRun) maintenance(display *drainDisplay) drain.Maintenance {
	shell := []string{"sh", "-c"}
	if runtime.GOOS == "windows" {
		shell = []string{"cmd", "/C"}
	}
	return drain.Maintenance{
		Command: r.exec, Timeout: r.timeout,
		Say: func(node, text string) { display.say(display.stamp(node) + text) },
		Run: func(ctx context.Context, node string) error {
			command := exec.CommandContext(ctx, shell[0], shell[1], r.exec)
			// Stdout is kept for the report.
			command.Env, command.Stdin, command.Stdout, command.Stderr = append(os.Environ(), "NODE="+node), os.Stdin, display.out, display.out
			command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, execStopTime
			// A command that succeeds may leave a process behind, such as ssh's ControlMaster.
			if err := command.Run(); !errors.Is(err, exec.ErrWaitDelay) {
				return err
			}
			return nil
		},
	}
}
