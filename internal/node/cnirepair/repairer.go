package cnirepair

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

// Mode is what is done about a miswired pod.
type Mode string

// The modes.
const (
	Off    Mode = "off"
	Report Mode = "report"
	// Evict respects disruption budgets, and Delete does not.
	Evict  Mode = "evict"
	Delete Mode = "delete"
)

// Options is what the user chose.
type Options struct {
	Mode     Mode
	Expected Expected
	// Interval is the least time between two repairs.
	Interval time.Duration
	// EmptyDir allows the repair of a pod that would lose an emptyDir on disk.
	EmptyDir bool
}

// Node is a connection to the node.
type Node interface {
	state.Reader
	RemovePod(ctx context.Context, pod *corev1.Pod, ignoreBudget bool) eviction.Result
	Close()
}

// Repairer looks after one node.
type Repairer struct {
	Options
	Dirs      cni.Dirs
	OwnPodUID string
	// HistoryFile is where repair keeps what it must remember across a restart.
	HistoryFile string
	// Connect opens the node for one reconcile.
	Connect func(context.Context) (Node, error)
	// MayAct can forbid all changes.
	MayAct func(*corev1.Node) bool
	// Publish receives each reconcile's outcome.
	Publish func(context.Context, Status)

	retries map[types.UID]retry
}

const (
	// reconcileGap gathers a burst of changes into one reconcile.
	reconcileGap   = 500 * time.Millisecond
	reconcileLimit = 2 * time.Minute
	// slowInterval is where polling, and retrying after errors, slow down to.
	slowInterval = 10 * time.Second
)

// Run reconciles whenever something arrives on changed or on trigger, until the context ends. pods reads a cache
// of the node's pods, and changed says that it has changed.
func (r *Repairer) Run(ctx context.Context, pods func() []corev1.Pod, changed, trigger <-chan struct{}) {
	due := time.NewTimer(0)
	due.Stop()
	for unchanged := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			unchanged = 0
		case <-trigger:
		case <-due.C:
		}
		limited, cancel := context.WithTimeout(ctx, reconcileLimit)
		status, err := r.reconcile(limited, pods())
		cancel()
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			status = Status{Report: report.NothingSeen("CNI repair", err), requeueAfter: slowInterval}
		}
		r.Publish(ctx, status)
		// A CNI that has not come up within minutes is not about to.
		if unchanged++; status.polling && unchanged > 150 {
			status.requeueAfter = slowInterval
		}
		if due.Stop(); status.requeueAfter > 0 {
			due.Reset(status.requeueAfter)
		}
		backoff.Sleep(ctx, reconcileGap)
	}
}

// Status is the outcome of one reconcile.
type Status struct {
	// Report has nothing examined while there is no CNI to repair to.
	Report report.Report
	// Node is set if the reconcile read it.
	Node *corev1.Node
	// Waiting says what the CNI still lacks.
	Waiting string
	// Unused has a sentence for each CNI that runs on the node, but that pods are not checked for.
	Unused []string
	// Halted names the new pod that came up miswired, and JustHalted is set in the reconcile that saw it.
	Halted     string
	JustHalted bool

	// requeueAfter is when the next reconcile is due if nothing happens. Zero is never.
	requeueAfter time.Duration
	polling      bool
}

// pollInterval is for what no watch shows: the runtime's choice of configuration.
const pollInterval = 2 * time.Second

// reconcile looks at the node once, and repairs at most one pod.
func (r *Repairer) reconcile(ctx context.Context, watched []corev1.Pod) (Status, error) {
	requirements := r.Expected.requirements(watched)
	if len(watched) == 0 || len(requirements) == 0 {
		return Status{}, nil
	}
	for _, required := range requirements {
		if waiting := required.status(watched, cni.Config{}).missingPod(); waiting != "" {
			return Status{Waiting: waiting}, nil
		}
	}
	n, err := r.Connect(ctx)
	if err != nil {
		return Status{}, err
	}
	defer n.Close()
	sandboxes, err := n.Sandboxes(ctx)
	if err != nil {
		return Status{}, err
	}
	stored, err := loadHistory(r.HistoryFile)
	if err != nil {
		return Status{}, err
	}
	// The watch is enough to see that there is nothing to repair, which spares the API server. It is not enough to act on.
	o, err := r.observe(ctx, n, sandboxes, watched)
	if err != nil || len(o.checks) == 0 || !o.mayRepair() && !stored.started() {
		return o.status(), err
	}
	snapshot, err := n.Snapshot(ctx)
	if err != nil {
		return Status{}, err
	}
	// A sandbox that has stopped since is no longer the pod's current one.
	sandboxes = slices.DeleteFunc(sandboxes, func(listed state.Sandbox) bool {
		return !slices.ContainsFunc(snapshot.Runtime.Sandboxes, func(now state.Sandbox) bool { return now.ID == listed.ID && now.Ready })
	})
	if o, err = r.observe(ctx, n, sandboxes, snapshot.Pods); err != nil || len(o.checks) == 0 {
		return o.status(), err
	}
	return r.act(ctx, n, snapshot.Node, o, stored)
}

// status is for a reconcile that has nothing to repair.
func (o observation) status() Status {
	status := Status{Waiting: o.waiting, Unused: o.unused}
	if o.waiting != "" {
		status.polling, status.requeueAfter = true, pollInterval
	}
	if len(o.checks) > 0 {
		status.Report = o.report(o.findings())
	}
	return status
}

func (o observation) report(findings []report.Finding) report.Report {
	return report.Report{Findings: slices.Values(findings), Examined: []report.Examined{{Kind: Kind, Healthy: len(o.pods) - len(findings)}}}
}

// observe reads what the judge needs. The sandboxes must have been listed before the pods were, or a pod might lack
// annotations only because its sandbox came later.
func (r *Repairer) observe(ctx context.Context, n Node, sandboxes []state.Sandbox, pods []corev1.Pod) (observation, error) {
	setup := n.CNI(ctx, r.Dirs)
	if err := cmp.Or(setup.ActiveErr, setup.CacheErr); err != nil {
		return observation{}, err
	}
	o := observation{
		readiness: r.Expected.readiness(pods, sandboxes, setup, time.Now()),
		byHandler: setup.ByHandler, ownPodUID: r.OwnPodUID, emptyDir: r.EmptyDir,
	}
	if len(o.checks) == 0 {
		return o, nil
	}
	o.pods = runningPods(sandboxes, pods)
	return o, o.readWiring(setup.CacheDirs, setup.Active)
}

func (r *Repairer) act(ctx context.Context, n Node, node *corev1.Node, o observation, stored history) (Status, error) {
	h := stored.advance(o)
	if !reflect.DeepEqual(h, stored) {
		if err := h.store(r.HistoryFile); err != nil {
			return Status{}, err
		}
	}
	if o.allWell() && !h.started() {
		return o.status(), nil
	}
	// It does not poll for what it waits for, since each reconcile that gets here lists the node's pods.
	status := Status{Node: node, Waiting: o.waiting, Unused: o.unused, Halted: h.Halted, JustHalted: h.Halted != "" && stored.Halted == ""}
	acting := (r.Mode == Evict || r.Mode == Delete) && r.MayAct(node)
	due, tried := h.nextRepair(r.Interval), false
	var findings []report.Finding
	retries := map[types.UID]retry{}
	for _, p := range o.pods {
		f, repair := o.judge(p)
		if f.Verdict == "" {
			continue
		}
		if repair {
			f = h.restrict(f, p.pod)
		}
		switch unproven := o.unproven(later(p.sandbox.Created, h.LastRepair)); {
		case f.Verdict != report.Garbage:
		case object.OptedOut(node):
			f.Result = report.Paused
		case !acting || !repair:
		case unproven != "":
			f.Result, status.Waiting = report.Deferred, unproven
		default:
			last := r.retries[p.pod.UID]
			if now := time.Now(); !tried && !now.Before(later(due, last.until)) {
				// One request a reconcile, so that each rests on a fresh look. A refusal only delays the others until the next.
				tried = true
				var err error
				if f.Result, last, err = r.try(ctx, n, h, h.before(o, p, now), p.pod); err != nil {
					return Status{}, err
				}
			}
			if retries[p.pod.UID] = last; f.Result == "" {
				f.Result, f.Error = last.outcome()
			}
			status.requeue(time.Until(later(due, last.until)))
		}
		findings = append(findings, f)
	}
	r.retries, status.Report = retries, o.report(findings)
	return status, nil
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (s *Status) requeue(after time.Duration) {
	if after = max(after, time.Second); s.requeueAfter == 0 || after < s.requeueAfter {
		s.requeueAfter = after
	}
}

// try removes a pod, and gives no result unless that worked. It stores the history first, and takes that back only if the pod is sure to stay.
func (r *Repairer) try(ctx context.Context, n Node, previous, next history, pod *corev1.Pod) (report.Result, retry, error) {
	if err := next.store(r.HistoryFile); err != nil {
		return "", retry{}, err
	}
	result := n.RemovePod(ctx, pod, r.Mode == Delete)
	again := r.retries[pod.UID].after(result, next.LastRepair)
	switch {
	case result.Done():
		return report.Removed, again, nil
	case result.Outcome == eviction.Failed:
		// It may have taken effect, so it counts as a repair, and the next try goes to another pod.
		again.until = next.nextRepair(r.Interval).Add(again.pause)
		return "", again, nil
	default:
		return "", again, previous.store(r.HistoryFile)
	}
}

// retry spaces out the tries for a pod that a budget or a webhook holds.
type retry struct {
	err              error
	pause, nextPause time.Duration
	until            time.Time
}

func (r retry) after(result eviction.Result, now time.Time) retry {
	pauses := backoff.New(max(r.nextPause, pollInterval, result.RetryAfter), time.Minute)
	pause := pauses.Step()
	return retry{err: result.Err, pause: pause, nextPause: pauses.Duration, until: now.Add(pause)}
}

func (r retry) outcome() (report.Result, string) {
	if r.err == nil {
		return report.Deferred, ""
	}
	return report.Failed, r.err.Error()
}
