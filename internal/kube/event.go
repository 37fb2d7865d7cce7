package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	eventMessageLength = 1000
	eventTimeout       = 10 * time.Second
)

// Recorder writes the Events of one part of swab. client-go's recorder cannot be flushed, so a command would
// lose its last Events, and it needs the right to patch them, which the agent and the collector do not have.
type Recorder struct {
	Client corev1client.EventsGetter
	// Part is "agent", "drain", "fix" or "gc".
	Part string
	// Component is the source that kubectl shows. It is "swab" if empty.
	Component string
	// Once gives the same news the same name, so that a retry or a new leader does not repeat it.
	Once bool
}

// Record writes an Event before it returns.
func (r Recorder) Record(ctx context.Context, about corev1.ObjectReference, eventType, reason, message string) error {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	name, now := metav1.ObjectMeta{GenerateName: "swab-" + r.Part + "-"}, metav1.Now()
	if r.Once {
		sum := sha256.Sum256(fmt.Append(nil, about.UID, reason, message))
		name = metav1.ObjectMeta{Name: fmt.Sprintf("swab-%s.%x", r.Part, sum[:10])}
	}
	_, err := r.Client.Events(cmp.Or(about.Namespace, metav1.NamespaceDefault)).Create(ctx, &corev1.Event{
		ObjectMeta: name, InvolvedObject: about, Type: eventType, Reason: reason, Message: fmt.Sprintf("%.*s", eventMessageLength, message),
		Source: corev1.EventSource{Component: cmp.Or(r.Component, "swab")}, ReportingController: "swab.dev/" + r.Part,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if r.Once && apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// NodeReference is what an Event about a node points to.
func NodeReference(node *corev1.Node) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
}
