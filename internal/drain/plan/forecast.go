package plan

import (
	"fmt"
	"time"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// forecast is the step of a dry run. Its actions are those of the whole drain. A caller may send them to the
// server as dry runs and pass the replies to a second step, which adds what only the server knows: permissions and admission.
func (s *step) forecast() {
	var plans []podPlan
	for _, n := range s.nodes {
		node := s.Nodes[n.name].Node
		s.act(Request{Verb: CordonNode, Node: n.name})
		ofNode := s.classify(node, s.Nodes[n.name].Pods)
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

	refused := map[string]Reply{}
	for _, reply := range s.Replies {
		switch {
		case reply.Err != nil:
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
		if why := rejection(reply.Eviction); why.reason == RequestFailed {
			s.out.Result.Unseen = append(s.out.Result.Unseen, report.UnseenFrom("pod "+nameOf(p.pod), reply.Eviction.Err))
		} else {
			plans[i].status = why
		}
	}
	s.out.Result.Items, s.out.Result.Planned, s.out.Done = itemsOf(plans), true, true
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
		if why := obstacle(s.pod, over, t); why.reason != "" && s.action == Evict {
			s.status = why
		}
		if s.reason == BudgetWait && b.usedUp() {
			bringForward(plans[i:], all, b)
		}
		if !s.stuck && !b.waives(s.pod) {
			t.spent++
			if controllerUID(s.pod) == "" || ofDaemonSet(s.pod) && !comesBack(s.pod, true) {
				t.lost++
			}
			uses[b] = t
		}
		if s.stuck && forceAfter > 0 {
			s.status = status{reason: BudgetBypassed, message: fmt.Sprintf("deleted after %s, because %s", forceAfter, s.message)}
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
