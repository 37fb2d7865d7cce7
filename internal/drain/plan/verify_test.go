package plan

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/report"
)

func TestVerify(t *testing.T) {
	inStatus := func(node *corev1.Node) { node.Status.VolumesAttached = []corev1.AttachedVolume{{Name: "pv"}} }
	ephemeral := withVolume(corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}})
	const stays, pvLeft = "p keep DaemonSetPod: a DaemonSet runs it, and it has no deletion priority", "pv stuck VolumeAttached: is still attached"
	for name, c := range map[string]struct {
		node *corev1.Node
		pods []*corev1.Pod
		// attachments is nil if they must not be asked for.
		attachments *Attachments
		want        []string
		drained     bool
	}{
		"an empty node":        {testNode("node1"), nil, attached(), nil, true},
		"an uncordoned node":   {testNode("node1", uncordoned), nil, attached(), []string{"node1 stuck NotCordoned: it is not cordoned, so pods can arrive at any time"}, false},
		"a daemon":             {testNode("node1"), []*corev1.Pod{daemon("p")}, attached(), []string{stays}, true},
		"a finished pod":       {testNode("node1"), []*corev1.Pod{replica("p", phase(corev1.PodFailed))}, attached(), []string{"p keep Finished: it has finished"}, true},
		"a running pod":        {testNode("node1"), []*corev1.Pod{replica("p")}, nil, []string{"p garbage InOrder: is still on the node"}, false},
		"a terminating pod":    {testNode("node1"), []*corev1.Pod{replica("p", deleted(time.Second, 30))}, nil, []string{"p garbage Terminating: is stopping"}, false},
		"a bare pod":           {testNode("node1"), []*corev1.Pod{testPod("p", "")}, nil, []string{"p stuck NoController: is still on the node, and a drain would refuse: no controller will replace it (--force allows that)"}, false},
		"a volume":             {testNode("node1"), nil, attached("pv"), []string{pvLeft}, false},
		"one in Node's status": {testNode("node1", inStatus), nil, &Attachments{InNodeStatus: true}, []string{pvLeft}, false},
		"a daemon's volume":    {testNode("node1"), []*corev1.Pod{daemon("p", ephemeral)}, attached("volume of p-data"), []string{stays}, true},
		"a finished pod's":     {testNode("node1"), []*corev1.Pod{daemon("p", ephemeral, phase(corev1.PodFailed))}, attached("volume of p-data"), []string{stays, "volume of p-data stuck VolumeAttached: is still attached"}, false},
		"unreadable volumes":   {testNode("node1"), nil, &Attachments{Err: errBusy}, nil, false},
	} {
		state, snapshot := NewState(Options{Mode: Verify}, "node1"), snapshotOf(c.node, c.pods...)
		snapshot.Attachments = nil
		var out Output
		for range 3 {
			state, out = Step(state, snapshot, start)
			snapshot.Replies = nil
			for _, request := range out.Requests {
				if request.Verb != ReadPVC && (request.Verb != ListAttachments || c.attachments == nil) {
					t.Fatalf("%s: it asks to %s", name, request.Verb)
				}
				snapshot.Replies = append(snapshot.Replies, Reply{Request: request, Attachments: c.attachments, Volume: "volume of " + request.PVC.Name})
			}
		}
		if got := linesOf(out.Result.Items); !out.Done || !slices.Equal(got, c.want) || (out.Result.Drained() && out.Err == nil) != c.drained {
			t.Errorf("%s: done is %t with %q and %v, want %q", name, out.Done, got, out.Err, c.want)
		}
	}
}

func TestOutcomeAndExitCode(t *testing.T) {
	item := func(node string, verdict report.Verdict, result report.Result) []Item {
		return []Item{{Node: node, Finding: report.Finding{Verdict: verdict, Result: result}}}
	}
	for name, c := range map[string]struct {
		Result
		all, node1 Outcome
		exit       int
	}{
		"a pod was removed":        {Result{Items: item("node1", report.Garbage, report.Removed)}, IsDrained, IsDrained, 0},
		"a pod stays":              {Result{Items: item("node1", report.Keep, "")}, IsDrained, IsDrained, 0},
		"a pod was skipped":        {Result{Items: item("node1", report.Garbage, report.Skipped)}, IsNotDrained, IsNotDrained, 3},
		"a volume is in doubt":     {Result{Items: item("node1", report.Unknown, "")}, IsNotDrained, IsNotDrained, 1},
		"another node is stuck":    {Result{Items: item("node2", report.Stuck, "")}, IsNotDrained, IsDrained, 3},
		"another node was refused": {Result{Items: item("node2", report.Stuck, ""), Stopped: ErrRefused}, IsNotDrained, IsNotKnown, 3},
		"the node was not seen":    {Result{Unseen: []report.Unseen{UnseenNode("node1", errBusy)}}, IsNotKnown, IsNotKnown, 1},
		"another was not seen":     {Result{Unseen: []report.Unseen{UnseenNode("node10", errBusy)}}, IsNotKnown, IsDrained, 1},
		"the cluster was not seen": {Result{Unseen: []report.Unseen{{Source: "cluster"}}}, IsNotKnown, IsNotKnown, 1},
		"an empty plan":            {Result{Planned: true}, IsNotKnown, IsNotKnown, 0},
		"a plan with no blocker":   {Result{Planned: true, Items: item("node1", report.Garbage, "")}, IsNotDrained, IsNotDrained, 0},
		"a plan with a blocker":    {Result{Planned: true, Items: item("node1", report.Stuck, "")}, IsNotDrained, IsNotDrained, 3},
	} {
		if all, node1, exit := c.Outcome(), c.Of("node1").Outcome(), c.ExitCode(); all != c.all || node1 != c.node1 || exit != c.exit {
			t.Errorf("%s: got %q, %q for node1, and exit %d", name, all, node1, exit)
		}
	}
}
