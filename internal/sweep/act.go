//go:build linux

package sweep

import (
	"context"
	"errors"
	"slices"

	"github.com/swab-gc/swab/internal/cri"
	"github.com/swab-gc/swab/internal/host"
	"github.com/swab-gc/swab/internal/report"
)

// sweep removes the garbage, and then whatever only that garbage was holding.
func (p *pass) sweep(ctx context.Context, ledgers []*ledger) {
	inParallel(ledgers, func(l *ledger) { p.removeAll(ctx, l) })
	if slices.ContainsFunc(ledgers, (*ledger).released) {
		p.sweepReleased(ctx, slices.DeleteFunc(slices.Clone(ledgers), func(l *ledger) bool { return l.kind.releasesOthers }))
	}
	if p.views.err != nil {
		p.miss("witnesses", p.views.err)
	}
}

func (p *pass) sweepReleased(ctx context.Context, ledgers []*ledger) {
	if len(ledgers) == 0 {
		return
	}
	p.views.expire()
	v, err := p.views.get(ctx)
	if err != nil || v.partialRuntime != nil {
		return
	}
	inParallel(ledgers, func(l *ledger) { p.judgeAll(ctx, l, v) })
	p.views.expire()
	inParallel(ledgers, func(l *ledger) { p.removeAll(ctx, l) })
}

func (p *pass) removeAll(ctx context.Context, l *ledger) {
	forEach(l.where(func(f report.Finding) bool { return f.Verdict == report.Garbage && f.Result == "" }), func(i int) {
		f := l.get(i)
		switch {
		case l.quota.take(ctx):
			var touched bool
			f, touched = p.remove(ctx, l.kind, l.candidates[i], f)
			l.quota.settle(touched)
		case ctx.Err() != nil:
			f.Result = report.Skipped
		default:
			f.Result = report.Capped
		}
		l.set(i, f)
	})
}

// remove judges a candidate again, and acts on that second verdict. It also says whether it may have changed anything.
func (p *pass) remove(ctx context.Context, k kind, c candidate, first report.Finding) (_ report.Finding, touched bool) {
	v, err := p.views.get(ctx)
	if err == nil && k.needsAllSandboxes {
		err = v.partialRuntime
	}
	if err != nil {
		return doubt(reasonRecheckFailed, "it looked like garbage, and the check before removal failed", err), false
	}
	f, e := p.examine(ctx, c, v)
	if f == uncounted {
		first.Result = report.Gone
		return first, false
	}
	if f.Verdict != report.Garbage {
		return f, false
	}
	_, err = host.Bounded(ctx, p.options.ItemLimit, func(ctx context.Context) (struct{}, error) { return struct{}{}, e.remove(ctx, v) })
	if f.Result = report.Removed; err != nil {
		f.Result, f.Error = report.Failed, err.Error()
	}
	return f, !errors.Is(err, cri.ErrStopRefused)
}
