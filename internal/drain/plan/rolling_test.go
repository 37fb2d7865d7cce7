package plan

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestWhereARollingDrainCarriesOn(t *testing.T) {
	web := Workload{ownerOf(replica("web")), 2}
	stored := func(stage Stage) nodeChange {
		return func(node *corev1.Node) {
			Record{Command: "patch", Stage: stage, Workloads: []Workload{web}}.Store(node, start)
		}
	}
	drained := begun("ann", "", 0)
	for name, c := range map[string]struct {
		changes []nodeChange
		command string
		after   time.Duration
		// want is the stage, whether the drain is someone else's, and how many workloads are remembered.
		want string
	}{
		"a new node":                    {[]nodeChange{uncordoned}, "patch", 0, "begun false 0"},
		"one that someone has drained":  {[]nodeChange{drained}, "patch", 0, "begun true 0"},
		"one whose command failed":      {[]nodeChange{stored(Begun), drained}, "patch", time.Hour, "begun false 1"},
		"and has been corrected":        {[]nodeChange{stored(Begun), drained}, "other", time.Hour, "begun false 1"},
		"one whose command succeeded":   {[]nodeChange{stored(Executed), drained}, "patch", time.Hour, "executed false 1"},
		"one that awaits replacements":  {[]nodeChange{uncordoned, stored(Undrained)}, "other", time.Hour, "begun false 1"},
		"one that is done":              {[]nodeChange{uncordoned, stored(Done)}, "patch", time.Hour, "done false 1"},
		"by another command":            {[]nodeChange{uncordoned, stored(Done)}, "other", time.Hour, "begun false 0"},
		"or three days ago":             {[]nodeChange{uncordoned, stored(Done)}, "patch", rollingMemory, "begun false 0"},
		"undrain makes it start afresh": {[]nodeChange{stored(Done), func(node *corev1.Node) { Undrain(node) }}, "patch", 0, "begun false 0"},
		"so does a record that is bad":  {[]nodeChange{stored("later")}, "patch", 0, "begun false 0"},
	} {
		r := RecordOf(testNode("node1", c.changes...), c.command, start.Add(c.after))
		if got := fmt.Sprint(r.Stage, " ", r.OthersDrain, " ", len(r.Workloads)); got != c.want || r.Command != c.command {
			t.Errorf("%s: got %+v, want %s", name, r, c.want)
		}
	}
	r := Record{Workloads: []Workload{web}}
	if r.AddWorkloads(map[types.UID]Workload{web.UID: {web.Owner, 1}}); len(r.Workloads) != 1 || r.Workloads[0] != web {
		t.Errorf("a later count has replaced the first: %+v", r)
	}
}

func TestWhenANodeIsBack(t *testing.T) {
	ready, rebooted := testNode("node1"), testNode("node1", func(node *corev1.Node) { node.Status.NodeInfo.BootID = "new" })
	for name, c := range map[string]struct {
		node *corev1.Node
		// heartbeats are in seconds, and 0 is none.
		heartbeats []int64
		back       bool
	}{
		"it only looks Ready":            {ready, []int64{1, 1, 1}, false},
		"one heartbeat may be its last":  {ready, []int64{1, 2, 2}, false},
		"two are not":                    {ready, []int64{1, 2, 3}, true},
		"a new boot needs none":          {rebooted, []int64{1}, true},
		"without a Lease Ready must do":  {ready, []int64{0}, true},
		"heartbeats alone are not Ready": {testNode("node1", notReady), []int64{1, 2, 3}, false},
	} {
		var comeback Comeback
		var missing string
		for _, seconds := range c.heartbeats {
			var heartbeat time.Time
			if seconds > 0 {
				heartbeat = time.Unix(seconds, 0)
			}
			missing = comeback.Observe(c.node, heartbeat)
		}
		if (missing == "") != c.back {
			t.Errorf("%s: what is missing is %q", name, missing)
		}
	}
}
