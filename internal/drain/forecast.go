package drain

import (
	"fmt"
	"time"
)

// forecast says of each step, in the order of the whole drain, what it will run into.
// It counts shared budgets itself, because the server's dry run would let every pod have the same slot.
func forecast(steps []step, all budgets, forceAfter time.Duration) {
	tallies := map[*budget]tally{}
	for _, s := range steps {
		if over := all.over(s.pod); len(over) == 1 && !ready(s.pod) {
			t := tallies[over[0]]
			t.unready++
			tallies[over[0]] = t
		}
	}
	for i := range steps {
		s := &steps[i]
		over := all.over(s.pod)
		if !s.ours() || s.reason == GoesEarly || len(over) == 0 {
			continue
		}
		b := over[0]
		t := tallies[b]
		if why := obstacle(s.pod, over, t); why.reason != "" && s.action == Evict {
			s.status = why
		}
		if s.reason == BudgetWait && b.starved() {
			bringForward(steps[i:], all, b)
		}
		if !s.stuck && !b.waives(s.pod) {
			t.spent++
			if controllerUID(s.pod) == "" || ofDaemonSet(s.pod) && !comesBack(s.pod, true) {
				t.lost++
			}
			tallies[b] = t
		}
		if s.stuck && forceAfter > 0 {
			s.status = status{reason: BudgetBypassed, message: fmt.Sprintf("deleted after %s, because %s", forceAfter, s.message)}
		}
	}
}

// bringForward marks the later pods for which the first would otherwise wait for ever.
func bringForward(steps []step, all budgets, b *budget) {
	first := steps[0]
	for i, s := range steps {
		if (s.wave != first.wave || s.pod.Spec.NodeName != first.pod.Spec.NodeName) && all.relievedBy(b, s) {
			steps[i].status = b.early()
		}
	}
}
