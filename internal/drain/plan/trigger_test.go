package plan

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/report"
)

func TestParseTrigger(t *testing.T) {
	for text, problem := range map[string]string{
		"cordon": "", "taint:example.com/going": "", "Cordon": "not cordon, taint:KEY or condition:TYPE",
		"condition:KernelDeadlock": "", "condition:Ready": "every healthy node", "condition:A=True": "leave out its status", "condition:": "not the type",
		"taint:": "not the key of a taint", "taint:a=b:NoSchedule": "leave out its value", "taint:swab.dev/draining": "would never go",
	} {
		if _, err := ParseTrigger(text); (err == nil) != (problem == "") || err != nil && !strings.Contains(err.Error(), problem) {
			t.Errorf("%q: got %v, want %q", text, err, problem)
		}
	}
}

func TestAConditionIsATriggerWhileItIsTrue(t *testing.T) {
	triggers := []Trigger{{}, {condition: "KernelDeadlock"}}
	is := func(status corev1.ConditionStatus) nodeChange {
		return func(node *corev1.Node) {
			node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: "KernelDeadlock", Status: status})
		}
	}
	for name, c := range map[string]struct {
		node            []nodeChange
		triggered, only bool
	}{
		"true":         {[]nodeChange{uncordoned, is(corev1.ConditionTrue)}, true, true},
		"unknown":      {[]nodeChange{uncordoned, is(corev1.ConditionUnknown)}, false, false},
		"and cordoned": {[]nodeChange{is(corev1.ConditionTrue)}, true, false},
	} {
		if node := testNode("node1", c.node...); Triggered(node, triggers) != c.triggered || OnlyByCondition(node, triggers) != c.only {
			t.Errorf("%s: it is wrong", name)
		}
	}
}

func TestNextTask(t *testing.T) {
	triggered := func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "going"}) }
	lapsed := func(node *corev1.Node) { Hold(node, "run", start.Add(-time.Minute)) }
	for name, c := range map[string]struct {
		node         []nodeChange
		before, want Task
	}{
		"plain":                                     {[]nodeChange{uncordoned}, NoTask, NoTask},
		"cordoned, which is not the trigger":        {nil, NoTask, NoTask},
		"triggered":                                 {[]nodeChange{triggered}, NoTask, DrainTask},
		"triggered and kept":                        {[]nodeChange{triggered, kept, tainted()}, DrainTask, KeepTask},
		"triggered and held":                        {[]nodeChange{triggered, held}, DrainTask, YieldTask},
		"triggered, and the hold has lapsed":        {[]nodeChange{triggered, lapsed}, YieldTask, DrainTask},
		"a leftover taint":                          {[]nodeChange{tainted(), uncordoned}, NoTask, UntaintTask},
		"a leftover taint on a kept node":           {[]nodeChange{tainted(), uncordoned, kept}, NoTask, UntaintTask},
		"uncordoned under a killed swab drain":      {[]nodeChange{tainted(), held, uncordoned}, NoTask, UntaintTask},
		"drained by a person":                       {[]nodeChange{tainted()}, NoTask, NoTask},
		"drained by a person after an untaint":      {[]nodeChange{tainted()}, UntaintTask, NoTask},
		"lost its trigger, and stays cordoned":      {[]nodeChange{tainted()}, DrainTask, UndoTask},
		"lost its trigger while a person drains it": {[]nodeChange{tainted(), held}, DrainTask, NoTask},
	} {
		if got := NextTask(testNode("node1", c.node...), []Trigger{{taint: "going"}}, c.before, start); got != c.want {
			t.Errorf("%s: got task %d, want %d", name, got, c.want)
		}
	}
}

func TestKeepsPermit(t *testing.T) {
	stopping := []Item{{Finding: report.Finding{Reason: Terminating}}}
	for name, c := range map[string]struct {
		Progress
		idle time.Duration
		want bool
	}{
		"while a pod is stopping, however long":    {Progress{Items: stopping}, time.Hour, true},
		"not if that pod is overdue":               {Progress{Items: stopping, Blocked: true}, 0, false},
		"while it waits for volumes":               {Progress{}, 59 * time.Second, true},
		"but not for ever":                         {Progress{}, time.Minute, false},
		"not when it is blocked":                   {Progress{Blocked: true}, 0, false},
		"unless a retry is due":                    {Progress{Blocked: true, Due: true}, 0, true},
		"not while retries are always due":         {Progress{Blocked: true, Due: true}, time.Second, false},
		"during a slow read of the node":           {Progress{Blocked: true, Due: true, Reading: true}, 2 * time.Second, true},
		"not if that read hangs":                   {Progress{Blocked: true, Due: true, Reading: true}, 10 * time.Second, false},
		"or has just been sent":                    {Progress{Blocked: true, InFlight: true}, 0, true},
		"not while a slow webhook sits on a retry": {Progress{Blocked: true, InFlight: true}, time.Second, false},
	} {
		if got := KeepsPermit(c.Progress, c.idle); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
