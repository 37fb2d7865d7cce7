// Package drain empties nodes in priority order, and says what is in the way.
//
// Plan says what would happen. Run is the whole of a person's drain, and Follow is a controller's
// drain of a node that someone else has marked. Verify says whether a node is drained.
package drain

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube"
)

// DefaultVolumeTimeout is how long a drain waits for a volume to detach, unless told otherwise.
const DefaultVolumeTimeout = 2 * time.Minute

// Options say which pods go, and how. The zero value is safe.
type Options struct {
	// PodSelector limits the drain to some pods. Nil selects all.
	PodSelector labels.Selector
	// OnlyAnnotated leaves pods without a deletion priority to someone else.
	// Waves of priority 0 and below wait until those have left.
	OnlyAnnotated bool
	// IgnoreAnnotations treats every pod as unannotated.
	IgnoreAnnotations bool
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
	// Self is the pod that this program runs in, which stays. See OwnPod.
	Self types.NamespacedName

	// DisableEviction deletes every pod, whatever its budget says.
	DisableEviction bool
	// GracePeriodSeconds replaces each pod's own, unless it is nil or negative.
	GracePeriodSeconds *int64
	// ForceAfter is how long after the start of a node's turn budgets are bypassed. With 0, never.
	ForceAfter time.Duration
	// SkipVolumes leaves out the wait for volumes to detach.
	SkipVolumes bool
	// VolumeTimeout bounds that wait. 0 means DefaultVolumeTimeout.
	VolumeTimeout time.Duration
	// Concurrency is how many nodes Run drains at a time. 0 means 1.
	Concurrency int
	// ChunkSize is the page size of lists. With 0 they are not paged.
	ChunkSize int64

	Hooks
}

// Hooks let the caller follow a drain. Each may be nil. They are called on the goroutine
// that called into this package, and must return quickly.
type Hooks struct {
	// OnPlan is called by Run before it changes anything.
	OnPlan func(Result)
	// OnProgress is called whenever the state of a node's drain has changed.
	OnProgress func(Progress)
	// OnWarning is called once in a drain for each thing that is wrong but does not stop it.
	OnWarning func(Warning)
	// MayProceed is asked before pods of the node are asked to leave. While it says no the drain only
	// watches, and asks again twice a second. A controller takes a slot here, and frees it on Progress.Blocked.
	MayProceed func(node string) bool
}

// Drainer drains nodes. It holds no state, and may be used by several goroutines.
type Drainer struct {
	client  kube.Client
	evictor kube.Evictor
	options Options
}

// New wants a client without a tight rate limit: a drain bounds its own requests.
func New(client kube.Client, options Options) *Drainer {
	options.VolumeTimeout = cmp.Or(options.VolumeTimeout, DefaultVolumeTimeout)
	options.Concurrency = max(options.Concurrency, 1)
	if options.GracePeriodSeconds != nil && *options.GracePeriodSeconds < 0 {
		options.GracePeriodSeconds = nil
	}
	return &Drainer{client: client, evictor: kube.NewEvictor(client.CoreV1().RESTClient()), options: options}
}

// warner passes on each warning once.
func (h Hooks) warner() func(Warning) {
	said := map[Warning]bool{}
	return func(w Warning) {
		if h.OnWarning != nil && !said[w] {
			said[w] = true
			h.OnWarning(w)
		}
	}
}
