package gc

import "k8s.io/apimachinery/pkg/runtime/schema"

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
