// Package nodeevent leaves Events on Nodes.
package nodeevent

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	messageLength = 1000
	writeLimit    = 10 * time.Second
)

// Recorder writes the Events of one part of swab, such as "agent".
type Recorder struct {
	Client corev1client.EventsGetter
	Part   string
}

// Record writes an Event at once, even if the context has ended: a queue would be lost when the process exits.
func (r Recorder) Record(ctx context.Context, node *corev1.Node, eventType, reason, message string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeLimit)
	defer cancel()
	now := metav1.Now()
	_, err := r.Client.Events(metav1.NamespaceDefault).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: "swab-" + r.Part + "-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
		Type:           eventType, Reason: reason, Message: fmt.Sprintf("%.*s", messageLength, message),
		Source: corev1.EventSource{Component: "swab"}, ReportingController: "swab.dev/" + r.Part,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	return err
}
