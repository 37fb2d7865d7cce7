package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Mode says what a step is for.
type Mode int

// The modes.
const (
	// Attended is swab drain. It stops at an uncordon, and gives up when only another command line would help.
	Attended Mode = iota
	// Unattended is the controller's drain. It honours swab.dev/keep, takes a bad annotation as absent,
	// waits for as long as it takes, and stops when swab drain holds the node.
	Unattended
	// Forecast says what a drain would do, and what would block it.
	Forecast
	// Verify says what keeps a node from being drained.
	Verify
)

// DefaultVolumeTimeout is how long a drain waits for a volume to detach, unless told otherwise.
const DefaultVolumeTimeout = 2 * time.Minute

// Options say which pods go, and how. The zero value is safe.
type Options struct {
	Mode Mode
	// Triggers are for an Unattended drain. It evicts only while a live read shows one of them on the node.
	Triggers []Trigger

	// PodSelector limits the drain to some pods. Nil selects all.
	PodSelector labels.Selector
	// OnlyAnnotated leaves pods without a deletion priority to someone else.
	// Waves of priority 0 and below wait until those have left.
	OnlyAnnotated bool
	// IgnoreAnnotations treats every pod as unannotated.
	IgnoreAnnotations bool
	// Rules say what the pods' annotations do not.
	Rules Rules
	// HonorMarks respects the marks with which a pod asks other tools to leave it alone, or to wait for it.
	HonorMarks bool
	// HonorSafeToEvict takes the autoscaler's safe-to-evict: "true" as Force and DeleteEmptyDirData for that pod.
	HonorSafeToEvict bool
	// Surge starts a new pod first for every Deployment that needs it, and not only where an annotation or a rule asks.
	Surge bool
	// SurgeTimeout bounds the wait for that pod. 0 means DefaultSurgeTimeout.
	SurgeTimeout time.Duration
	// Force allows pods that no controller will replace.
	Force bool
	// DeleteEmptyDirData allows pods with emptyDir volumes.
	DeleteEmptyDirData bool
	// RefuseDaemonSets makes an unannotated DaemonSet pod a reason to refuse.
	RefuseDaemonSets bool
	// SkipWaitAfter disregards a pod once its deletion is this long overdue. With 0, none is.
	SkipWaitAfter time.Duration
	// StaticPods are the manifests on the node, by their own names and not their mirrors'.
	StaticPods []types.NamespacedName
	// Self is the pod that this program runs in, which stays.
	Self types.NamespacedName

	// DisableEviction deletes every pod, whatever its budget says.
	DisableEviction bool
	// GracePeriodSeconds replaces each pod's own, unless it is nil or negative.
	GracePeriodSeconds *int64
	// ForceAfter is how long after a node's drain has started budgets are bypassed. With 0, never.
	ForceAfter time.Duration
	// SkipVolumes leaves out the wait for volumes to detach.
	SkipVolumes bool
	// VolumeTimeout bounds that wait. 0 means DefaultVolumeTimeout.
	VolumeTimeout time.Duration
	// Concurrency is how many nodes are drained at a time. 0 means 1.
	Concurrency int
	// NodeTimeout bounds the drain of each node. With 0, nothing does.
	NodeTimeout time.Duration
	// IgnoreNotFound takes a node that does not exist as drained.
	IgnoreNotFound bool
	// Strict makes the warnings of a forecast a reason to refuse.
	Strict bool
	// LoadBalancerWait, unless it is nil, has each node taken out of load balancers this long before its first pod goes.
	LoadBalancerWait *time.Duration
	// WaitForReplacements holds the next wave, and the end of a node's drain, until the removed pods have been replaced.
	WaitForReplacements bool
	// Workloads are those of the forecast. They say how many ready pods to wait for.
	Workloads map[types.UID]Workload
	// Rolling tells a forecast that each node is back in service before the next is drained.
	Rolling bool
}
