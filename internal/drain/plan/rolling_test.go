package plan

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyTheSameRecentRollingDrainCarriesOn(t *testing.T) {
	node := testNode("node1")
	SetStage(node, "id", Done, start)
	for name, c := range map[string]struct {
		id    string
		after time.Duration
		want  Stage
	}{"the same": {"id", time.Hour, Done}, "another command": {"other", time.Hour, NotBegun}, "a week later": {"id", rollingMemory, NotBegun}} {
		if got, _ := StageOf(node, c.id, start.Add(c.after)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if Undrain(node); len(node.Annotations) > 0 {
		t.Errorf("undrain leaves %v", node.Annotations)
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
