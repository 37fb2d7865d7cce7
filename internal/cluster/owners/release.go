package owners

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// orphan releases an owner that nothing in the graph refers to. Whoever acts on that must first
// prove that the graph is complete, since a dependent that it lacks would be collected.
func (j Judge) orphan(o *Object, v Verdict) Verdict {
	for dependent := range j.Graph.Dependents(o.UID) {
		v.Step, v.Blocker = Wait, dependent
		return v
	}
	v.Step, v.Reason, v.Finalizer = Release, DependentsDetached, metav1.FinalizerOrphanDependents
	return v
}

func (j Judge) foreground(o *Object, v Verdict) Verdict {
	for dependent := range j.Graph.Dependents(o.UID) {
		if dependent.Blocks(o) {
			v.Blocker = dependent
			break
		}
	}
	switch {
	case v.Blocker == nil:
		v.Reason = DependentsGone
	case j.deadlocked(o):
		v.Reason = CycleBroken
	default:
		v.Step = Wait
		return v
	}
	v.Step, v.Finalizer = Release, metav1.FinalizerDeleteDependents
	return v
}

// deadlocked reports whether all that o waits for, directly or not, waits for o in turn. A ring that
// also waits for something outside it is left until that has gone, and so is an owner above a ring.
func (j Judge) deadlocked(o *Object) bool {
	below := map[types.UID]bool{o.UID: true}
	for stack := []*Object{o}; len(stack) > 0; {
		owner := pop(&stack)
		for dependent := range j.Graph.Dependents(owner.UID) {
			if below[dependent.UID] || !dependent.Blocks(owner) {
				continue
			}
			if !dependent.Waiting() {
				return false
			}
			below[dependent.UID] = true
			stack = append(stack, dependent)
		}
	}
	delete(below, o.UID)
	for stack := []*Object{o}; len(stack) > 0; {
		dependent := pop(&stack)
		for _, ref := range dependent.Owners {
			if owner := j.Graph.Get(ref.UID); below[ref.UID] && dependent.Blocks(owner) {
				delete(below, ref.UID)
				stack = append(stack, owner)
			}
		}
	}
	return len(below) == 0
}

func pop(stack *[]*Object) *Object {
	last := len(*stack) - 1
	top := (*stack)[last]
	*stack = (*stack)[:last]
	return top
}
