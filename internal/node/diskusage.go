package node

import (
	"context"

	"github.com/swab-gc/swab/internal/node/disk"
	"github.com/swab-gc/swab/internal/node/sweep"
	"github.com/swab-gc/swab/internal/report"
)

// Disk measures what fills the node. The options are those of the scan that says what a sweep would free.
func (n *Node) Disk(ctx context.Context, options sweep.Options) disk.Usage {
	// The other kinds free no disk space to speak of.
	options.Policy, options.Kinds = nil, []string{"sandbox", "cni-cache", "pod-dir", "pod-log"}
	return disk.Measure(ctx, disk.Node{
		Name: n.Name, RuntimeName: n.Runtime.Name, RuntimeSocket: n.Runtime.Socket, Kubelet: n.Kubelet, Runtime: n.Runtime, RuntimeRoot: n.RuntimeRoot, Sandboxes: n.Sandboxes,
		Scan: func(ctx context.Context) report.Report { return n.Sweep(ctx, options) },
	}, disk.Options{PodLogs: options.Dirs.PodLogs, ItemLimit: options.ItemLimit})
}
