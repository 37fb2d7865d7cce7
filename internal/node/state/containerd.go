package state

import (
	"context"
	"time"
)

// Containerd is what containerd says beyond CRI, about the namespace that it keeps for Kubernetes.
type Containerd interface {
	ShimSetup(context.Context) (ShimSetup, error)
	// Tasks gives the ids of the sandboxes and containers that have a task. It makes containerd ask every shim.
	Tasks(context.Context) ([]string, error)
}

// ShimSetup is how containerd starts its shims. It is empty if containerd does not say.
type ShimSetup struct {
	// Address is its socket, as it spells that for the shims.
	Address string
	// StateDir holds the bundles.
	StateDir string
}

// Lease keeps containerd from collecting some content and snapshots.
type Lease struct {
	ID      string
	Expired time.Time
	// Bytes is the size of what it holds. An image or another lease may hold the same.
	Bytes int64
}
