package sweep

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/portmap"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

// Options says what a pass looks at and may do.
type Options struct {
	// Kinds names the kinds to look at.
	Kinds  []string
	MinAge time.Duration
	// MinAgeIsDefault lets MinAge rise to what the kubelet's configuration needs.
	MinAgeIsDefault bool
	// Policy makes it a sweep. Without one the pass changes nothing.
	Policy Policy
	// Removable is the garbage that a sweep may remove. The rest is judged and reported all the same.
	Removable Removable
	// MaxRemovals caps each risky kind. Zero is no cap.
	MaxRemovals int
	// CallLimit bounds a listing or the wait for a lock, and ItemLimit observing or removing one thing.
	CallLimit, ItemLimit time.Duration
	Dirs                 Dirs
	// Facts, if set, receives what the judges of a scan are given.
	Facts *Facts
}

// Dirs says where leaks are looked for. Whatever is empty is detected.
type Dirs struct {
	CNI                                             cni.Dirs
	NetworkPins, PodLogs, ContainerLogs, StaticPods []string
	// Plugins is where portmap is.
	Plugins []string
}

// Policy has the last word on removals.
type Policy interface {
	// Allows reports whether anything may be removed from the node. It is asked again before each removal.
	Allows(*corev1.Node) bool
	// Confirmed reports whether this garbage may go in this pass.
	Confirmed(report.Finding) bool
}

// RemoveAll lets all garbage be removed.
type RemoveAll struct{}

// Allows is always true.
func (RemoveAll) Allows(*corev1.Node) bool { return true }

// Confirmed is always true.
func (RemoveAll) Confirmed(report.Finding) bool { return true }

// Node is the node that a pass looks at.
type Node struct {
	state.Reader
	Name, RuntimeName, RuntimeVersion, RuntimeSocket string
	// RuntimeRoot has the files that the runtime and the CNI plugins write.
	RuntimeRoot *host.Root
	// DeleteHostPorts runs portmap's DEL, from the given directories or else the runtime's.
	DeleteHostPorts func(ctx context.Context, pluginDirs []string, m portmap.Mapping) error
	Kubelet         state.Kubelet
	Runtime         interface {
		Status(ctx context.Context, id string) (state.SandboxStatus, error)
		ContainersOf(context.Context, []state.Sandbox) ([]state.Container, error)
		RemoveSandbox(ctx context.Context, id string) error
	}
	// RuntimePID is the process behind the socket, or 0 if it is out of sight.
	RuntimePID int
	// Containerd is asked only if that is the runtime.
	Containerd state.Containerd
}

type pass struct {
	node    Node
	kernel  kernel
	options Options
	cni     func() cni.Setup
	views   viewCache
	unseen  []report.Unseen
	listed  listedPaths
}

// Run makes one pass over the node.
func Run(ctx context.Context, n Node, options Options) report.Report {
	var systemd host.Systemd
	defer systemd.Close()
	return run(ctx, n, options, realKernel(n, &systemd))
}

func run(ctx context.Context, n Node, options Options, k kernel) report.Report {
	p := &pass{node: n, kernel: k, options: options, cni: sync.OnceValue(func() cni.Setup { return n.CNI(ctx, options.Dirs.CNI) })}
	p.views.read = p.readView
	all, detected := p.run(ctx)
	if ctx.Err() != nil {
		p.addUnseen("pass", context.Cause(ctx))
	}
	r := buildReport(n.Name, all, p.unseen, options.Removable)
	r.Detected = detected
	return r
}

// lockPath is on the node, so that the agent and a person's sweep share it wherever each was started.
const lockPath = "/run/swab.lock"

func (p *pass) run(ctx context.Context) ([]*results, *report.Detected) {
	if p.options.Policy != nil {
		waiting, cancel := context.WithTimeout(ctx, p.options.ItemLimit)
		defer cancel()
		lock, err := p.kernel.lock(waiting, lockPath)
		if err != nil {
			p.addUnseen("lock", &report.UnseenError{Source: "lock", Err: err, Remedy: "wait for the other sweep, which may be the agent's, to end"})
			return nil, nil
		}
		defer lock.Close()
	}
	all := p.list(ctx)
	v, err := p.readView(ctx)
	if err != nil {
		p.addUnseen("node", err)
		return nil, nil
	}
	if v.partialRuntime != nil {
		p.addUnseen("runtime", &report.UnseenError{
			Source: "runtime", Err: v.partialRuntime,
			Remedy: "only the sandboxes of pods that left a trace were judged; sweep until the list fits, or raise the runtime's gRPC message size",
		})
		all = slices.DeleteFunc(all, func(r *results) bool { return r.kind.needsAllSandboxes })
	}
	if err := p.checkCNIVisible(ctx, v, all); err != nil {
		p.addUnseen(cniStateSource, err)
	}
	p.inParallel(all, func(r *results) { p.judgeAll(ctx, r, v) })
	// The rest of the view is large on a flooded node, and the sweep reads its own.
	node := v.node
	if p.options.Policy != nil && p.options.Policy.Allows(node) {
		p.sweep(ctx, all)
	}
	return all, p.detected(node, all)
}

// list leaves out a kind that could not be listed at all.
func (p *pass) list(ctx context.Context) []*results {
	var all []*results
	for _, k := range kinds {
		if slices.Contains(p.options.Kinds, k.name) {
			all = append(all, &results{kind: k, limit: newRemovalCap(k, p.options.MaxRemovals)})
		}
	}
	p.inParallel(all, func(r *results) {
		r.candidates, r.listErr = host.Bounded(ctx, host.Call{Group: "list", Name: r.kind.name}, p.options.CallLimit, func(ctx context.Context) ([]candidate, error) {
			return r.kind.list(ctx, p)
		})
		if errors.Is(r.listErr, host.ErrHung) {
			r.candidates = append(r.candidates, foreign{"(directory)", unreadable(r.listErr)})
		}
		r.findings = make([]packedFinding, len(r.candidates))
	})
	return slices.DeleteFunc(all, func(r *results) bool {
		if r.listErr != nil {
			p.addUnseen(r.kind.name, r.listErr)
		}
		return r.listErr != nil && len(r.candidates) == 0
	})
}

// judgeAll judges every candidate that has not already been found to be garbage, or given up on.
func (p *pass) judgeAll(ctx context.Context, r *results, v *view) {
	forEach(p.kernel.spawn, r.where(func(f report.Finding) bool { return f.Verdict != report.Garbage && f.Verdict != report.Unknown }), func(i int) {
		f, _ := p.examine(ctx, r.kind, r.candidates[i], v)
		r.set(i, p.plain(f))
	})
}

// plain gives a finding's paths as the runtime spells them.
func (p *pass) plain(f report.Finding) report.Finding {
	f.Message, f.Error = p.node.RuntimeRoot.Plain(f.Message), p.node.RuntimeRoot.Plain(f.Error)
	return f
}

func (p *pass) examine(ctx context.Context, k kind, c candidate, v *view) (report.Finding, evidence) {
	e, err := host.Bounded(ctx, host.Call{Group: k.name, Name: c.name()}, p.options.ItemLimit, func(ctx context.Context) (evidence, error) { return c.observe(ctx, v) })
	if err != nil {
		e = foreign{c.name(), unreadable(err)}
	}
	p.options.Facts.record(k, c, e)
	return v.judge(e), e
}

// addUnseen records a source that could not be seen, once.
func (p *pass) addUnseen(source string, err error) {
	unseen := report.UnseenFrom(source, err)
	unseen.Error = p.node.RuntimeRoot.Plain(unseen.Error)
	if !slices.ContainsFunc(p.unseen, func(u report.Unseen) bool { return u.Source == unseen.Source }) {
		p.unseen = append(p.unseen, unseen)
	}
}

func (p *pass) inParallel(all []*results, work func(*results)) {
	var group sync.WaitGroup
	for _, r := range all {
		p.kernel.spawn(&group, func() { work(r) })
	}
	group.Wait()
}

// sweep removes the garbage, and then whatever only that garbage was holding.
func (p *pass) sweep(ctx context.Context, all []*results) {
	for {
		var released atomic.Bool
		p.inParallel(all, func(r *results) {
			if p.removeAll(ctx, r) && r.kind.releasesOthers {
				released.Store(true)
			}
		})
		if !released.Load() || !p.judgeAgain(ctx, all) {
			break
		}
	}
	if p.views.err != nil {
		p.addUnseen("node", p.views.err)
	}
}

func (p *pass) judgeAgain(ctx context.Context, all []*results) bool {
	p.views.expire()
	v, err := p.views.get(ctx)
	if err != nil || v.partialRuntime != nil {
		return false
	}
	p.inParallel(all, func(r *results) { p.judgeAll(ctx, r, v) })
	// So that the look before a removal is a second one.
	p.views.expire()
	return true
}

// removeAll reports whether it removed anything.
func (p *pass) removeAll(ctx context.Context, r *results) bool {
	var removed atomic.Bool
	forEach(p.kernel.spawn, r.where(func(f report.Finding) bool { return f.Verdict == report.Garbage && f.Result == "" }), func(i int) {
		f := r.get(i)
		switch {
		case !p.options.Removable.allows(r.kind, r.candidates[i]):
			f.Result = report.Excluded
		case !p.options.Policy.Confirmed(r.finding(i)):
			f.Result = report.Deferred
		case r.limit.acquire(ctx):
			var touched bool
			f, touched = p.remove(ctx, r.kind, r.candidates[i], f)
			r.limit.release(touched)
		case ctx.Err() != nil:
			f.Result = report.Skipped
		default:
			f.Result = report.Capped
		}
		r.set(i, p.plain(f))
		if f.Result == report.Removed {
			removed.Store(true)
		}
	})
	return removed.Load()
}

// remove judges a candidate again, and acts on that second verdict. It also says whether it may have changed anything.
func (p *pass) remove(ctx context.Context, k kind, c candidate, first report.Finding) (_ report.Finding, touched bool) {
	v, err := p.views.get(ctx)
	if err == nil && k.needsAllSandboxes {
		err = v.partialRuntime
	}
	if err != nil {
		return unknown(reasonRecheckFailed, "it looked like garbage, and the check before removal failed", err), false
	}
	if !p.options.Policy.Allows(v.node) {
		first.Result = report.Skipped
		return first, false
	}
	f, e := p.examine(ctx, k, c, v)
	if f == uncounted {
		first.Result = report.Gone
		return first, false
	}
	if f.Verdict != report.Garbage || f.Result == report.Paused {
		return f, false
	}
	_, err = host.Bounded(ctx, host.Call{Group: "remove " + k.name, Name: c.name()}, p.options.ItemLimit, func(ctx context.Context) (struct{}, error) { return struct{}{}, e.remove(ctx, v) })
	switch {
	case err == nil:
		f.Result = report.Removed
	case errors.Is(err, fs.ErrNotExist):
		f.Result = report.Gone
	default:
		f.Result, f.Error = report.Failed, err.Error()
	}
	return f, !errors.Is(err, state.ErrStopRefused)
}

// results holds one kind's candidates and what was made of each. Different indexes may be set at once.
type results struct {
	kind       kind
	limit      *removalCap
	candidates []candidate
	listErr    error
	findings   []packedFinding
}

// packedFinding is a report.Finding without its name. Floods of leaks differ in little else, so the rest is stored once.
// Whole findings would add 34 MiB to the CacheFlood benchmark of 300,000 files, which is close to its limit of 128 MiB.
type packedFinding struct {
	shared unique.Handle[report.Finding]
	bytes  int64
}

func (r *results) set(i int, f report.Finding) {
	bytes := f.Bytes
	f.Bytes = 0
	r.findings[i] = packedFinding{shared: unique.Make(f), bytes: bytes}
}

func (r *results) get(i int) report.Finding {
	e := r.findings[i]
	if e == (packedFinding{}) {
		return uncounted
	}
	f := e.shared.Value()
	f.Bytes = e.bytes
	return f
}

// finding is get with the kind and the name.
func (r *results) finding(i int) report.Finding {
	f := r.get(i)
	f.Kind, f.Name = r.kind.name, r.candidates[i].name()
	return f
}

func (r *results) where(matches func(report.Finding) bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range r.findings {
			if matches(r.get(i)) && !yield(i) {
				return
			}
		}
	}
}

func buildReport(nodeName string, all []*results, unseen []report.Unseen, removable Removable) report.Report {
	whole := report.Report{Node: nodeName, Unseen: unseen}
	for _, r := range all {
		examined := report.Examined{Kind: r.kind.name, Frees: r.kind.frees, Excluded: r.excluded(removable)}
		for range r.where(func(f report.Finding) bool { return f == healthy }) {
			examined.Healthy++
		}
		whole.Examined = append(whole.Examined, examined)
	}
	whole.Findings = func(yield func(report.Finding) bool) {
		for _, r := range all {
			for i := range r.where(func(f report.Finding) bool { return f.Verdict != "" }) {
				if !yield(r.finding(i)) {
					return
				}
			}
		}
	}
	return whole
}
