package drain

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube/backoff"
)

const renewInterval = 15 * time.Second

// holds keeps the controller away from a run's nodes. Only those at work are written to. Errors are let pass, since a hold lapses by itself.
type holds struct {
	Drainer
	id      string
	changed backoff.Wakeup

	mu      sync.Mutex
	atWork  []string
	renewed map[string]time.Time
}

func (d Drainer) newHolds() *holds {
	return &holds{Drainer: d, id: rand.Text()[:8], changed: backoff.NewWakeup(), renewed: map[string]time.Time{}}
}

// holdFirst holds the node that is at work until the drain's first step says otherwise.
func (h *holds) holdFirst(node *corev1.Node) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.atWork, h.renewed[node.Name] = []string{node.Name}, time.Now()
	plan.Hold(node, h.id, time.Now())
}

// follow notes which nodes are at work.
func (h *holds) follow(progress []plan.Progress) {
	var names []string
	for _, p := range progress {
		if !p.Ended {
			names = append(names, p.Node)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(names) > 0 && !slices.Equal(names, h.atWork) {
		h.atWork = names
		h.changed.Wake()
	}
}

func (h *holds) due() (names []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, name := range h.atWork {
		if time.Since(h.renewed[name]) >= renewInterval {
			names, h.renewed[name] = append(names, name), time.Now()
		}
	}
	return names
}

// keep renews the holds until ctx ends, and then gives them up.
func (h *holds) keep(ctx context.Context) {
	for ctx.Err() == nil {
		h.changeNodes(ctx, h.due(), func(node *corev1.Node) { plan.Hold(node, h.id, time.Now()) })
		select {
		case <-ctx.Done():
		case <-h.changed:
		case <-time.After(renewInterval / 3):
		}
	}
	h.mu.Lock()
	latestFirst := slices.SortedFunc(maps.Keys(h.renewed), func(a, b string) int { return h.renewed[b].Compare(h.renewed[a]) })
	h.mu.Unlock()
	ctx, cancel := h.Probe.outlast(ctx)
	defer cancel()
	h.changeNodes(ctx, latestFirst, func(node *corev1.Node) { plan.Release(node, h.id) })
}
