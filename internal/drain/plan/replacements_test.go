package plan

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func unschedulable(pod *corev1.Pod) {
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "no room"}}}
}

func waitingFor(reason string) podChange {
	return func(pod *corev1.Pod) {
		pod.Status = corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}}}
	}
}

func TestWhatAWorkloadIsMissing(t *testing.T) {
	set, operator, ready := ownerOf(replica("p")), ownerOf(operated("p")), replica("ready")
	pods := func(all ...*corev1.Pod) []*corev1.Pod { return all }
	for name, c := range map[string]struct {
		Workload
		Controller
		since time.Duration
		want  string
	}{
		"nothing":                          {Workload{set, 2}, Controller{Replicas: 2, Pods: pods(ready, ready)}, 0, ""},
		"a pod that is stopping is none":   {Workload{set, 2}, Controller{Replicas: 2, ReadyReplicas: 2, Pods: pods(ready, replica("old", deleted(0, 1)))}, 0, "has 1 of 2 pods ready"},
		"one that has no room is named":    {Workload{set, 1}, Controller{Replicas: 1, Pods: pods(replica("new", unschedulable))}, 0, "has 0 of 1 pods ready; the replacement new is Pending: no room"},
		"so is one without an image":       {Workload{set, 1}, Controller{Replicas: 1, Pods: pods(replica("new", waitingFor("ErrImagePull")))}, 0, "has 0 of 1 pods ready; the replacement new is Pending: ErrImagePull"},
		"one that is starting is not":      {Workload{set, 1}, Controller{Replicas: 1, Pods: pods(replica("new", waitingFor("ContainerCreating")))}, 0, "has 0 of 1 pods ready"},
		"it was short before":              {Workload{set, 1}, Controller{Replicas: 2, Pods: pods(ready)}, 0, ""},
		"that is not known":                {Workload{set, -1}, Controller{Replicas: 2, Pods: pods(ready)}, 0, "has 1 of 2 pods ready"},
		"it has been scaled down":          {Workload{set, 2}, Controller{Replicas: 1, Pods: pods(ready)}, 0, ""},
		"or deleted":                       {Workload{set, 2}, Controller{Replicas: 2, Gone: true}, 0, ""},
		"an operator gets time to replace": {Workload{operator, 2}, Controller{Pods: pods(ready)}, time.Second, "has 1 of 2 pods ready"},
		"and may not mean to":              {Workload{operator, 2}, Controller{Pods: pods(ready)}, operatorDelay, ""},
		"what it has made must be ready":   {Workload{operator, 2}, Controller{Pods: pods(ready, replica("new", unready))}, time.Hour, "has 1 of 2 pods ready"},
	} {
		if got := c.Missing(c.Controller, c.since); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestReplacementsDuringADrain(t *testing.T) {
	web, db, last := replica("web"), replica("db", app("db")), testPod("last", "Job", priority(-1))
	has := func(pods ...*corev1.Pod) Reply { return Reply{Controller: Controller{Replicas: 1, Pods: pods}} }
	playAll(t, map[string]scriptCase{
		"the next wave waits for them": {Options{WaitForReplacements: true}, func(s *script) {
			s.pods(web, last).step("evict web").answer(accepted).pods(last).step("read controller").reply(has(replica("new", unschedulable))).step("")
			s.shows("web garbage InOrder removed", "last garbage InOrder", "replicaset/ garbage AwaitsReplacement: has 0 of 1 pods ready; the replacement new is Pending: no room")
			s.wakes(ReplacementInterval).step("read controller").reply(Reply{Err: errBusy}).step("")
			s.wakes(ReplacementInterval).step("read controller").reply(has(web)).step("evict last").answer(accepted).pods().confirm().ends(IsDrained)
		}},
		"so does the end": {Options{WaitForReplacements: true}, func(s *script) {
			s.pods(web).step("evict web").answer(accepted).pods().step("read controller").reply(has(web)).confirm().ends(IsDrained)
		}},
		"an answer from before a pod left proves nothing": {Options{WaitForReplacements: true}, func(s *script) {
			second := replica("second", priority(-1))
			s.pods(web, second).step("evict web").answer(accepted).pods(second).step("read controller").reply(has(second)).step("evict second")
			s.now = s.now.Add(time.Millisecond)
			s.answer(accepted).pods().step("")
		}},
		"a budget that holds a pod names the one that is Pending": {play: func(s *script) {
			s.pods(db).budgets(testBudget("db", 2, 1, 1)).step("evict db").answer(exhausted).step("").wakes(firstPendingLook).step("list pending pods")
			s.reply(Reply{}).step("").wantEvents("DrainStarted DrainWave")
			s.wakes(pendingInterval).step("list pending pods").reply(Reply{Live: NodeSnapshot{Pods: []*corev1.Pod{replica("new", unschedulable)}}}).step("")
			s.shows("db garbage BudgetWait: waits its turn under budget default/db, which requires 1 healthy; the replacement new is Pending: no room")
			s.wantEvents("DrainStarted DrainWave DrainBlocked")
		}},
	})
}
