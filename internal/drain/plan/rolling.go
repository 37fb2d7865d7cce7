package plan

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// rollingKey holds a Record, as JSON, on a node that an unfinished rolling drain has got to.
const rollingKey = "swab.dev/rolling"

// rollingMemory lets Monday finish Friday's run, and keeps a run that was given up from making next week's skip a node.
const rollingMemory = 72 * time.Hour

// Stage is how far a rolling drain has got with a node.
type Stage string

// The stages, in order.
const (
	Begun Stage = "begun"
	// Executed means that the command has succeeded.
	Executed Stage = "executed"
	// Undrained means that only the wait for replacements is left.
	Undrained Stage = "undrained"
	Done      Stage = "done"
)

// Record is what a rolling drain needs to carry on with a node.
type Record struct {
	// Command is a hash.
	Command string    `json:"command"`
	Stage   Stage     `json:"stage"`
	At      time.Time `json:"at"`
	// OthersDrain says that someone had drained the node before, so that it is theirs to undrain.
	OthersDrain bool `json:"othersDrain,omitempty"`
	// BootID is the node's from just before the command.
	BootID    string     `json:"bootID,omitempty"`
	Workloads []Workload `json:"workloads,omitempty"`
}

// RecordOf says where the rolling drain with this command has to start with the node.
func RecordOf(node *corev1.Node, command string, now time.Time) Record {
	var r Record
	known := json.Unmarshal([]byte(node.Annotations[rollingKey]), &r) == nil && slices.Contains([]Stage{Begun, Executed, Undrained, Done}, r.Stage)
	same := known && r.Command == command && now.Sub(r.At) < rollingMemory
	switch {
	case same && r.Stage != Begun:
		return r
	// The cordon and the missing replacements of an unfinished node stay this run's business, even if its command has been corrected.
	case known && (r.Stage == Begun || r.Stage == Executed) && drainStands(node):
		return Record{Command: command, Stage: Begun, OthersDrain: r.OthersDrain, Workloads: r.Workloads}
	case known && r.Stage != Done:
		return Record{Command: command, Stage: Begun, OthersDrain: drainStands(node), Workloads: r.Workloads}
	}
	return Record{Command: command, Stage: Begun, OthersDrain: drainStands(node)}
}

// AddWorkloads keeps what it knew of a workload, which is from before that lost a pod.
func (r *Record) AddWorkloads(workloads map[types.UID]Workload) {
	for _, uid := range slices.Sorted(maps.Keys(workloads)) {
		if !slices.ContainsFunc(r.Workloads, func(w Workload) bool { return w.UID == uid }) {
			r.Workloads = append(r.Workloads, workloads[uid])
		}
	}
}

// Store writes the record on the node.
func (r Record) Store(node *corev1.Node, now time.Time) {
	r.At = now.UTC().Truncate(time.Second)
	encoded, _ := json.Marshal(r) // Each of its types can be encoded.
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, rollingKey, string(encoded))
}

// ForgetRecord removes it.
func ForgetRecord(node *corev1.Node) { delete(node.Annotations, rollingKey) }

// RollingItem says where a rolling drain has left a node, with MaintenanceDone or NotReached. The message follows the node's name.
func RollingItem(node string, reason report.Reason, message string) Item {
	return nodeItem(node, report.Keep, reason, message)
}

// Comeback decides when a node is Ready again after its command. The condition alone cannot say so: a command that reboots
// the machine returns at once, and the node goes on looking Ready for most of a minute.
type Comeback struct {
	// BootID is the node's from before the command.
	BootID string

	heartbeat time.Time
	renewals  int
}

// Observe takes the node and the time in its kubelet's Lease, which is zero if there is no Lease to go by.
// It gives what is still missing, or nothing.
func (c *Comeback) Observe(node *corev1.Node, heartbeat time.Time) (missing string) {
	if !c.heartbeat.IsZero() && !heartbeat.Equal(c.heartbeat) {
		c.renewals++
	}
	c.heartbeat = heartbeat
	switch {
	case !object.NodeReady(node):
		return "it is not Ready"
	// A kubelet may get one heartbeat out while the machine shuts down.
	case !heartbeat.IsZero() && c.renewals < 2 && node.Status.NodeInfo.BootID == c.BootID:
		return "its kubelet has yet to send two heartbeats since the command"
	}
	return ""
}
