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
		if unchanged++; status.Waiting != "" && unchanged > 150 {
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
	// Halted names the new pod that came up miswired, and JustHalted is set in the reconcile that saw it.
	Halted     string
	JustHalted bool

	// requeueAfter is when the next reconcile is due if nothing happens. Zero is never.
	requeueAfter time.Duration
}

// pollInterval is for what no watch shows: the runtime's choice of configuration.
const pollInterval = 2 * time.Second

// reconcile looks at the node once, and repairs at most one pod.
func (r *Repairer) reconcile(ctx context.Context, watched []corev1.Pod) (Status, error) {
	if !slices.ContainsFunc(watched, func(pod corev1.Pod) bool { return r.Expected.runs(&pod) }) {
		return Status{}, nil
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
	// The watch is enough to see that all is well, which spares the API server. It is not enough to act on.
	o, waiting, err := r.observe(ctx, n, sandboxes, watched)
	if err != nil || waiting != "" || o.allCorrect() && !stored.started() {
		return o.status(waiting), err
	}
	snapshot, err := n.Snapshot(ctx)
	if err != nil {
		return Status{}, err
	}
	// A sandbox that has stopped since is no longer the pod's current one.
	sandboxes = slices.DeleteFunc(sandboxes, func(listed state.Sandbox) bool {
		return !slices.ContainsFunc(snapshot.Runtime.Sandboxes, func(now state.Sandbox) bool { return now.ID == listed.ID && now.Ready })
	})
	if o, waiting, err = r.observe(ctx, n, sandboxes, snapshot.Pods); err != nil || waiting != "" {
		return o.status(waiting), err
	}
	o.nodeOptedOut = object.OptedOut(snapshot.Node)
	return r.act(ctx, n, snapshot.Node, o, stored)
}

// status is for a reconcile that has no findings.
func (o observation) status(waiting string) Status {
	if waiting != "" {
		return Status{Waiting: waiting, requeueAfter: pollInterval}
	}
	return Status{Report: report.Report{Examined: []report.Examined{{Kind: Kind, Healthy: len(o.pods)}}}}
}

// observe reads what the judge needs. The sandboxes must have been listed before the pods were, or a pod might lack
// annotations only because its sandbox came later. If the CNI is not up, waiting says what is missing.
func (r *Repairer) observe(ctx context.Context, n Node, sandboxes []state.Sandbox, pods []corev1.Pod) (o observation, waiting string, err error) {
	setup := n.CNI(ctx, r.Dirs)
	if err := cmp.Or(setup.ActiveErr, setup.CacheErr); err != nil {
		return observation{}, "", err
	}
	o = observation{expected: r.Expected, cni: r.Expected.status(pods, setup.Active), ownPodUID: r.OwnPodUID}
	switch {
	case o.cni.readySince.IsZero():
		return o, "the CNI's pod to be ready", nil
	case !hasSandbox(sandboxes, o.cni.pod):
		// After a reboot the pod's status still says what it said before.
		return o, "the CNI's pod to run", nil
	case !r.Expected.matches(setup.Active):
		return o, "the runtime to use " + r.Expected.String(), nil
	}
	o.pods = runningPods(sandboxes, pods)
	ids := o.sandboxIDs()
	cached, err := r.Expected.readAttachments(setup.CacheDirs, setup.Active, ids)
	for i := range o.pods {
		o.pods[i].cached = cached[ids[i]]
	}
	return o, "", err
}

func (r *Repairer) act(ctx context.Context, n Node, node *corev1.Node, o observation, stored history) (Status, error) {
	h := stored.advance(o)
	if !reflect.DeepEqual(h, stored) {
		if err := h.store(r.HistoryFile); err != nil {
			return Status{}, err
		}
	}
	status := Status{Node: node, Halted: h.Halted, JustHalted: h.Halted != "" && stored.Halted == ""}
	acting := (r.Mode == Evict || r.Mode == Delete) && r.MayAct(node)
	due, tried := h.nextRepair(r.Interval), false
	var findings []report.Finding
	retries := map[types.UID]retry{}
	for _, p := range o.pods {
		f := h.restrict(o.judge(p), p.pod)
		if f.Verdict == "" {
			continue
		}
		if acting && f.Verdict == report.Garbage {
			last := r.retries[p.pod.UID]
			if now := time.Now(); !tried && !now.Before(due) && !now.Before(last.until) {
				next := h.before(o, p, now)
				result, err := r.repair(ctx, n, h, next, p.pod)
				if err != nil {
					return Status{}, err
				}
				// One request a reconcile, so that each rests on a fresh look. A refusal only delays the others until the next.
				tried, last = true, last.after(result, now)
				if result.Done() {
					f.Result = report.Removed
				} else if result.Outcome == eviction.Failed {
					// It may have taken effect, so it counts as a repair, and the next try goes to another pod.
					last.until = next.nextRepair(r.Interval).Add(last.pause)
				}
			}
			if retries[p.pod.UID] = last; f.Result == "" {
				f.Result, f.Error = last.outcome()
			}
			status.requeue(max(time.Until(due), time.Until(last.until)))
		}
		findings = append(findings, f)
	}
	r.retries = retries
	status.Report = report.Report{Findings: slices.Values(findings), Examined: []report.Examined{{Kind: Kind, Healthy: len(o.pods) - len(findings)}}}
	return status, nil
}

func (s *Status) requeue(after time.Duration) {
	if after = max(after, time.Second); s.requeueAfter == 0 || after < s.requeueAfter {
		s.requeueAfter = after
	}
}

// repair stores the history first, and takes that back only if the pod is sure to stay.
func (r *Repairer) repair(ctx context.Context, n Node, previous, next history, pod *corev1.Pod) (eviction.Result, error) {
	if err := next.store(r.HistoryFile); err != nil {
		return eviction.Result{}, err
	}
	result := n.RemovePod(ctx, pod, r.Mode == Delete)
	if result.Done() || result.Outcome == eviction.Failed {
		return result, nil
	}
	return result, previous.store(r.HistoryFile)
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
