package drain

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const eventLength = 1000

// record leaves an Event on a node. It is written at once, because a recorder's queue would be lost when
// the command exits, and a failure is let pass, because no drain should depend on it.
func (d *Drainer) record(ctx context.Context, node *corev1.Node, eventType, reason, message string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	now := metav1.Now()
	_, _ = d.client.CoreV1().Events(metav1.NamespaceDefault).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: "swab-drain-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
		Type:           eventType, Reason: reason, Message: fmt.Sprintf("%.*s", eventLength, message),
		Source: corev1.EventSource{Component: "swab"}, ReportingController: "swab.dev/drain",
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
}

// leftovers names the first few things that remain.
func leftovers(items []Item) string {
	const most = 5
	var names []string
	for _, item := range items {
		if item.Remains() {
			names = append(names, fmt.Sprintf("%s %s (%s)", item.Kind, item.Name, item.Reason))
		}
	}
	if len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(names, ", ")
}
