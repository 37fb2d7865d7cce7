package gc

import (
	"errors"
	"fmt"
	"log/slog"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// DefaultWorkers is the number of workers when Options leaves it open.
const DefaultWorkers = 20

// Options adjust a collector. The zero value collects as a cluster does, and logs nothing.
type Options struct {
	// Workers is how many objects are handled at once, which bounds the load on the API server.
	Workers int
	// IgnoreResources are never watched or changed. Their objects still count as owners.
	// The resource "*" stands for a whole group. Events are always ignored.
	IgnoreResources []schema.GroupResource
	// DryRun logs what would be done, and writes nothing.
	DryRun bool
	// CollectUnservedReferences collects dependents whose reference names an API that is no longer
	// served, once the owner is found nowhere else. Without it they are only reported.
	CollectUnservedReferences bool
	// FinishNamespaces empties and releases deleted namespaces, standing in for the namespace controller, the
	// kubelet and the protection of PersistentVolumeClaims. It is for API servers that have none of these.
	FinishNamespaces bool
	// QPS limits requests a second if it is above zero. The limit in the rest.Config is not used.
	QPS float32
	// Burst is how many requests may go at once under QPS. By default it is QPS, rounded up.
	Burst int
	// Logger gets changes at level Info, and whatever is held or broken at Warn.
	Logger *slog.Logger
	// OnAction is called after each action, from many goroutines at once. It must not block.
	OnAction func(Action)
}

func (o Options) check() error {
	switch {
	case o.Workers < 0:
		return fmt.Errorf("the number of workers is %d, and cannot be negative", o.Workers)
	case !(o.QPS >= 0) || o.Burst < 0:
		return fmt.Errorf("QPS is %v and Burst is %d, and neither can be negative", o.QPS, o.Burst)
	case o.Burst > 0 && o.QPS == 0:
		return errors.New("a Burst limits nothing without a QPS")
	}
	for _, resource := range o.IgnoreResources {
		if resource.Resource == "" {
			return fmt.Errorf("the resource to ignore in group %q has no name", resource.Group)
		}
	}
	return nil
}
