package plan

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// rollingKey is "ID STAGE TIME" on a node that an unfinished rolling drain has got to. The id stands for its command.
const rollingKey = "swab.dev/rolling"

// rollingMemory keeps a run that was given up from making next month's skip a node.
const rollingMemory = 7 * 24 * time.Hour

// Stage is how far a rolling drain has got with a node.
type Stage string

// The stages.
const (
	NotBegun Stage = ""
	// Executed means that the command has succeeded, and that the node has yet to be put back in service.
	Executed Stage = "executed"
	Done     Stage = "done"
)

// StageOf says how far the rolling drain with this id got with the node, and when.
func StageOf(node *corev1.Node, id string, now time.Time) (Stage, time.Time) {
	fields := strings.Fields(node.Annotations[rollingKey])
	if len(fields) != 3 || fields[0] != id {
		return NotBegun, time.Time{}
	}
	at, err := time.Parse(time.RFC3339, fields[2])
	if stage := Stage(fields[1]); err == nil && now.Sub(at) < rollingMemory && (stage == Executed || stage == Done) {
		return stage, at
	}
	return NotBegun, time.Time{}
}

// SetStage records a stage. NotBegun removes the record.
func SetStage(node *corev1.Node, id string, stage Stage, now time.Time) {
	if delete(node.Annotations, rollingKey); stage != NotBegun {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, rollingKey, id+" "+string(stage)+" "+now.UTC().Format(time.RFC3339))
	}
}

// DoneItem is the finding for a node that a rolling drain has finished. The message follows the node's name.
func DoneItem(node, message string) Item {
	return nodeItem(node, report.Keep, MaintenanceDone, message)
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
