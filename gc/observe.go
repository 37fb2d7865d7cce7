package gc

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

// Action is one thing that the collector did to an object, or declined to do.
type Action struct {
	Resource        schema.GroupResource
	Namespace, Name string
	// Verb is "delete", "patch", or "hold" for an object that is left as it is and reported.
	Verb string
	// Reason is one of a few stable codes, such as "OwnersGone".
	Reason string
	// Result is "done", "dry-run", "conflict" (the object had changed, and is judged again), "gone" or "failed".
	Result string
}

// Stats describe a collector at one moment.
type Stats struct {
	// Objects is how many objects are tracked, and Queued how many wait for a worker.
	Objects, Queued int
	// Held is how many objects are reported and left as they are.
	Held int
	// Types is how many types are watched.
	Types int
	// Broken names the types and API groups that cannot be read, sorted.
	Broken []string
}

// Stats is cheap enough to call on every scrape of metrics.
func (c *Collector) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := Stats{Objects: c.judge.Graph.Len(), Queued: c.objects.Len() + c.lanes.parkedCount(), Held: len(c.held), Types: len(c.watches)}
	for resource, w := range c.watches {
		if w.err != nil {
			stats.Broken = append(stats.Broken, resource.String())
		}
	}
	for api := range c.judge.Catalog.Failed {
		stats.Broken = append(stats.Broken, api.String())
	}
	slices.Sort(stats.Broken)
	return stats
}

const (
	verbDelete = "delete"
	verbPatch  = "patch"
	verbHold   = "hold"

	resultDone     = "done"
	resultDryRun   = "dry-run"
	resultConflict = "conflict"
	resultGone     = "gone"
	resultFailed   = "failed"
)

func (c *Collector) notify(o *owners.Object, verb string, reason owners.Reason, result string) {
	if c.options.OnAction != nil {
		c.options.OnAction(Action{Resource: o.Type.GroupResource(), Namespace: o.Namespace, Name: o.Name, Verb: verb, Reason: string(reason), Result: result})
	}
}
