//go:build linux

package sweep

import (
	"context"
	"errors"
	"io/fs"
	"sync/atomic"

	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/report"
)

// sweep removes the garbage, and then whatever only that garbage was holding.
func (p *pass) sweep(ctx context.Context, ledgers []*ledger) {
	for {
		var released atomic.Bool
		inParallel(ledgers, func(l *ledger) {
			if p.removeAll(ctx, l) && l.kind.releasesOthers {
				released.Store(true)
			}
		})
		if !released.Load() || !p.judgeAgain(ctx, ledgers) {
			break
		}
	}
	if p.views.err != nil {
		p.miss("witnesses", p.views.err)
	}
}

func (p *pass) judgeAgain(ctx context.Context, ledgers []*ledger) bool {
	p.views.expire()
	v, err := p.views.get(ctx)
	if err != nil || v.partialRuntime != nil {
		return false
	}
	inParallel(ledgers, func(l *ledger) { p.judgeAll(ctx, l, v) })
	// So that the look before a removal is a second one.
	p.views.expire()
	return true
}

// removeAll reports whether it removed anything.
func (p *pass) removeAll(ctx context.Context, l *ledger) bool {
	var removed atomic.Bool
	forEach(l.where(func(f report.Finding) bool { return f.Verdict == report.Garbage && f.Result == "" }), func(i int) {
		f := l.get(i)
		switch {
		case !p.options.Gate.Confirmed(l.finding(i)):
			f.Result = report.Deferred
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
		return doubt(reasonRecheckFailed, "it looked like garbage, and the check before removal failed", err), false
	}
	if !p.options.Gate.Open(v.node) {
		first.Result = report.Skipped
		return first, false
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
	switch {
	case err == nil:
		f.Result = report.Removed
	case errors.Is(err, fs.ErrNotExist):
		f.Result = report.Gone
	default:
		f.Result, f.Error = report.Failed, err.Error()
	}
	return f, !errors.Is(err, cri.ErrStopRefused)
}
