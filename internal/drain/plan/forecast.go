package plan

import (
	"fmt"
	"strings"
	"time"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// forecast is the step of a dry run. It asks for reads, whose replies let a second step add what the drain will cost. Its other requests
// are the writes of the whole drain. If the caller sends those as dry runs, the second step also adds permissions and admission.
func (s *step) forecast() {
	var plans []podPlan
	for _, n := range s.nodes {
		node := s.Nodes[n.name].Node
		if node == nil {
			s.out.Result.Items = append(s.out.Result.Items, GoneItem(n.name))
			continue
		}
		if earlier := earlierDrain(node, s.now); earlier != "" {
			s.out.Warnings = append(s.out.Warnings, Warning{Reason: AlreadyDraining, Message: earlier})
		}
		s.act(Request{Verb: CordonNode, Node: n.name})
		ofNode := s.classify(&n, s.Nodes[n.name])
		tainted := object.HasDrainTaint(node) || needsTaint(ofNode)
		for _, p := range ofNode {
			p.warn(&s.out)
			switch {
			case p.toRemove() && terminating(p.pod):
				p.status = s.terminationStatus(p.pod, node)
			case p.toRemove() && comesBack(p.pod, tainted):
				p.status = status{reason: WillReturn, message: "neither cordon nor taint keeps its replacement off the node; it is stopped only once"}
			}
			plans = append(plans, p)
		}
	}
	predictBudgets(plans, s.budgets, s.ForceAfter)
	s.forecastSurges(plans)
	s.addRefusals(plans)
	s.findCosts(plans)
	s.out.Result.Items, s.out.Result.Planned, s.out.Done = append(s.out.Result.Items, itemsOf(plans)...), true, true
	if s.Strict && len(s.out.Result.Warnings) > 0 {
		s.out.Result.Stopped = errStrict
	}
}

var errStrict = fmt.Errorf("%w, because of the warnings and --strict", errRefusedAtStart)

// addRefusals asks for the removals, and notes what the server has said to them as dry runs.
func (s *step) addRefusals(plans []podPlan) {
	refused := map[string]Reply{}
	for _, reply := range s.Replies {
		switch {
		case reply.Err != nil && reply.Verb == CordonNode:
			s.out.Result.Unseen = append(s.out.Result.Unseen, UnseenNode(reply.Node, fmt.Errorf("cordoning: %w", reply.Err)))
		case reply.Eviction.Err != nil && !byBudget(reply.Eviction):
			refused[nameOf(reply.Pod)] = reply
		}
	}
	for i, p := range plans {
		if p.toRemove() {
			s.act(removal(p, true))
		}
		reply, found := refused[nameOf(p.pod)]
		if !found {
			continue
		}
		if why := s.refusalStatus(p, reply.Eviction); why.reason == RequestFailed {
			s.out.Result.Unseen = append(s.out.Result.Unseen, report.UnseenFrom("pod "+nameOf(p.pod), reply.Eviction.Err))
		} else {
			plans[i].status = why
		}
	}
}

// predictBudgets says of each pod, in the order of the whole drain, what it will run into.
// It counts shared budgets itself, because the server's dry run would let every pod have the same disruption.
func predictBudgets(plans []podPlan, all budgets, forceAfter time.Duration) {
	uses := map[*budget]budgetUse{}
	for _, s := range plans {
		if over := all.over(s.pod); len(over) == 1 && !object.PodReady(s.pod) {
			t := uses[over[0]]
			t.unready++
			uses[over[0]] = t
		}
	}
	for i := range plans {
		s := &plans[i]
		over := all.over(s.pod)
		if !s.toRemove() || s.reason == GoesEarly || len(over) == 0 {
			continue
		}
		b := over[0]
		t := uses[b]
		if why := obstacle(*s, over, t); why.reason != "" && s.action == Evict {
			s.status = why
		}
		if s.reason == BudgetWait && b.usedUp() {
			bringForward(plans[i:], all, b)
		}
		held := s.stuck || s.reason == WaitsForOperator
		if !held && !b.waives(s.pod) {
			t.spent++
			if controllerUID(s.pod) == "" || ofDaemonSet(s.pod) && !comesBack(s.pod, true) {
				t.lost++
			}
			uses[b] = t
		}
		if held && forceAfter > 0 {
			s.status = status{reason: BudgetBypassed, message: fmt.Sprintf("deleted after %s, because %s", forceAfter, strings.Replace(s.message, "waits for", "it waits for", 1))}
		}
	}
}

// bringForward marks the later pods for which the first would otherwise wait for ever.
func bringForward(plans []podPlan, all budgets, b *budget) {
	first := plans[0]
	for i, s := range plans {
		if (s.wave != first.wave || s.pod.Spec.NodeName != first.pod.Spec.NodeName) && all.relievedBy(b, s) {
			plans[i].status = b.early()
		}
	}
}
