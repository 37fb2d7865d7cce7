package gc

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

const (
	// eventLife is how long an API server keeps an Event by default.
	eventLife = time.Hour

	eventsPerSecond, eventBurst = 5, 200
)

// sendEvent reports false if it is worth another try.
func (c *Collector) sendEvent(ctx context.Context, o *owners.Object, reason owners.Reason, message string) bool {
	if c.options.DryRun {
		return true
	}
	now := metav1.Now()
	// The same news has the same name, so that a retry or a new leader does not repeat it.
	digest := sha256.Sum256(fmt.Append(nil, o.UID, reason, message))
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("swab-gc.%x", digest[:10])},
		InvolvedObject: corev1.ObjectReference{APIVersion: o.Type.GroupVersion().String(), Kind: o.Type.Kind, Namespace: o.Namespace, Name: o.Name, UID: o.UID},
		Type:           corev1.EventTypeWarning, Reason: string(reason), Message: message,
		Source: corev1.EventSource{Component: "swab-gc"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	ctx, cancel := context.WithTimeout(ctx, stallTime)
	defer cancel()
	_, err := c.api.core.Events(cmp.Or(o.Namespace, metav1.NamespaceDefault)).Create(ctx, event, metav1.CreateOptions{})
	if apierrors.IsForbidden(err) {
		c.log.Warn("cannot record an Event", "object", o.String(), "reason", reason, "error", err)
		return true
	}
	return err == nil || apierrors.IsAlreadyExists(err)
}
