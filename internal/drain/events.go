package drain

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/report"
)

// record leaves an Event on a node. A failure is let pass, because no drain should depend on it.
func (d *Drainer) record(ctx context.Context, node *corev1.Node, eventType, reason, message string) {
	_ = kube.Recorder{Client: d.client.CoreV1(), Part: "drain"}.Record(context.WithoutCancel(ctx), kube.NodeReference(node), eventType, reason, message)
}

// leftovers names the first few things that remain.
func leftovers(items []Item) string {
	var names []string
	for _, item := range items {
		if item.Remains() {
			names = append(names, fmt.Sprintf("%s %s (%s)", item.Kind, item.Name, item.Reason))
		}
	}
	return report.Some(names)
}
