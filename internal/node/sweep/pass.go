//go:build linux

package sweep

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/report"
)

// Options says what a pass looks at and may do.
type Options struct {
	// Kinds names the kinds to look at.
	Kinds  []string
	MinAge time.Duration
	// Gate makes it a sweep. Without one the pass changes nothing.
	Gate Gate
	// MaxRemovals caps each risky kind. Zero is no cap.
	MaxRemovals int
	// CallLimit bounds a listing or the wait for a lock, and ItemLimit observing or removing one thing.
	CallLimit, ItemLimit time.Duration
	Dirs                 Dirs
}

// Dirs says where leaks are looked for. Whatever is empty is detected.
type Dirs struct {
	CNI                                             node.CNIDirs
	NetworkPins, PodLogs, ContainerLogs, StaticPods []string
}

type pass struct {
	node    *node.Node
	options Options
	systemd host.Systemd
	remover host.Remover
	views   freshViews
	unseen  []report.Unseen

	cni func() node.CNI
}

// Run makes one pass over the node.
func Run(ctx context.Context, n *node.Node, options Options) report.Report {
	p := newPass(ctx, n, options)
	defer p.systemd.Close()
	ledgers := p.run(ctx)
	if ctx.Err() != nil {
		p.miss("pass", context.Cause(ctx))
	}
	return buildReport(n.Name, ledgers, p.unseen)
}

func newPass(ctx context.Context, n *node.Node, options Options) *pass {
	p := &pass{node: n, options: options}
	p.views.look = p.look
	p.cni = sync.OnceValue(func() node.CNI { return n.CNI(ctx, options.Dirs.CNI) })
	return p
}

// lockPath is on the node, so that the agent and a person's sweep share it wherever each was started.
const lockPath = "/run/swab.lock"

func (p *pass) run(ctx context.Context) []*ledger {
	if p.options.Gate != nil {
		waiting, cancel := context.WithTimeout(ctx, p.options.ItemLimit)
		defer cancel()
		lock, err := host.Lock(waiting, lockPath)
		if err != nil {
			p.miss("lock", &report.BlindError{Source: "lock", Err: err, Remedy: "wait for the other sweep, which may be the agent's, to end"})
			return nil
		}
		defer lock.Close()
	}
	ledgers := p.list(ctx)
	v, err := p.look(ctx)
	if err != nil {
		p.miss("witnesses", err)
		return nil
	}
	if v.partialRuntime != nil {
		p.miss("runtime", &report.BlindError{
			Source: "runtime", Err: v.partialRuntime,
			Remedy: "only the sandboxes of pods that left a trace were judged; sweep until the list fits, or raise the runtime's gRPC message size",
		})
		ledgers = slices.DeleteFunc(ledgers, func(l *ledger) bool { return l.kind.needsAllSandboxes })
	}
	inParallel(ledgers, func(l *ledger) { p.judgeAll(ctx, l, v) })
	if p.options.Gate != nil && p.options.Gate.Open(v.node) {
		p.sweep(ctx, ledgers)
	}
	return ledgers
}

// list leaves out a kind that could not be listed at all.
func (p *pass) list(ctx context.Context) []*ledger {
	var ledgers []*ledger
	for _, k := range kinds {
		if slices.Contains(p.options.Kinds, k.name) {
			ledgers = append(ledgers, &ledger{kind: k, quota: newQuota(k, p.options.MaxRemovals)})
		}
	}
	inParallel(ledgers, func(l *ledger) {
		l.candidates, l.listErr = host.Bounded(ctx, p.options.CallLimit, func(ctx context.Context) ([]candidate, error) {
			return l.kind.list(ctx, p)
		})
		l.entries = make([]entry, len(l.candidates))
	})
	return slices.DeleteFunc(ledgers, func(l *ledger) bool {
		if l.listErr != nil {
			p.miss(l.kind.name, l.listErr)
		}
		return l.listErr != nil && len(l.candidates) == 0
	})
}

// judgeAll judges every candidate that has not already been found to be garbage, or given up on.
func (p *pass) judgeAll(ctx context.Context, l *ledger, v *view) {
	forEach(l.where(func(f report.Finding) bool { return f.Verdict != report.Garbage && f.Verdict != report.Unknown }), func(i int) {
		f, _ := p.examine(ctx, l.candidates[i], v)
		l.set(i, f)
	})
}

func (p *pass) examine(ctx context.Context, c candidate, v *view) (report.Finding, evidence) {
	e, err := host.Bounded(ctx, p.options.ItemLimit, func(ctx context.Context) (evidence, error) { return c.observe(ctx, v) })
	if err != nil {
		return doubt(reasonUnreadable, "its state could not be read", err), nil
	}
	return e.judge(v.witnesses), e
}

// miss records a source that could not be seen, once.
func (p *pass) miss(source string, err error) {
	unseen := report.UnseenFrom(source, err)
	if !slices.ContainsFunc(p.unseen, func(u report.Unseen) bool { return u.Source == unseen.Source }) {
		p.unseen = append(p.unseen, unseen)
	}
}

func inParallel(ledgers []*ledger, work func(*ledger)) {
	var group sync.WaitGroup
	for _, l := range ledgers {
		group.Go(func() { work(l) })
	}
	group.Wait()
}
