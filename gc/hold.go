package gc

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/owners"
)

const (
	orphanHeld    owners.Reason = "OrphanHeld"
	writeFailed   owners.Reason = "CollectionFailed"
	namespaceHeld owners.Reason = "NamespaceHeld"

	// eventLife is how long an API server keeps an Event by default.
	eventLife = time.Hour
)

// A hold is reported once, and again when its cause changes or its Event has expired.
type hold struct {
	reason  owners.Reason
	subject string
	since   time.Time
}

func (c *Collector) hold(ctx context.Context, o *owners.Object, reason owners.Reason, subject, message string) {
	c.mu.Lock()
	old := c.held[o.UID]
	isNews := c.judge.Graph.Get(o.UID) != nil && (old.reason != reason || old.subject != subject || time.Since(old.since) > eventLife)
	if isNews {
		c.held[o.UID] = hold{reason, subject, time.Now()}
	}
	c.mu.Unlock()
	if !isNews {
		return
	}
	c.log.Warn(verbHold, "object", o.String(), "reason", reason, "message", message)
	c.sendEvent(ctx, o, reason, message)
	result := resultDone
	if c.options.DryRun {
		result = resultDryRun
	}
	c.notify(o, verbHold, reason, result)
}

// unhold leaves alone the holds that others than the object's own worker put on it.
func (c *Collector) unhold(o *owners.Object, verdict owners.Verdict) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if reason := c.held[o.UID].reason; reason != namespaceHeld && (reason != orphanHeld || verdict.Step != owners.Wait) {
		delete(c.held, o.UID)
	}
}

// holdDependent returns an error if the verdict may change with another try.
func (c *Collector) holdDependent(ctx context.Context, o *owners.Object, v owners.Verdict) error {
	message := v.Cause.Problem()
	switch v.Reason {
	case owners.OwnerUnknown:
		return v.Cause.Err
	case owners.OwnerUnserved:
		message += ". Correct the reference, or run the collector with --collect-unserved-references to have this object deleted"
	default:
		message += ". This object is not collected; correct or remove the reference"
	}
	c.hold(ctx, o, v.Reason, string(v.Cause.Reference.UID), message)
	return nil
}

// reportFailure tells of an object that has failed several times, and of the orphan deletions that it holds up.
func (c *Collector) reportFailure(ctx context.Context, o *owners.Object, v owners.Verdict, err error) {
	switch v.Step {
	case owners.Look:
	case owners.Hold:
		c.hold(ctx, o, v.Reason, string(v.Cause.Reference.UID), v.Cause.Problem()+". This object is kept until that is repaired")
	default:
		c.hold(ctx, o, writeFailed, string(v.Step), fmt.Sprintf("cannot %s this object (%s), and will keep trying: %v", v.Step, v.Reason, err))
	}
	for _, link := range v.Links {
		if link.State == owners.Orphaning {
			c.holdOrphaning(ctx, link.Owner, o.Type.String(), fmt.Errorf("%s cannot be detached: %w", o, err))
		}
	}
}

func (c *Collector) holdOrphaning(ctx context.Context, owner *owners.Object, resource string, cause error) {
	c.hold(ctx, owner, orphanHeld, resource, fmt.Sprintf("the orphan deletion is held so that no dependent is lost: %v. "+
		"Repair or remove that API, or run the collector with --ignore-resources=%s", cause, resource))
}

func (c *Collector) sendEvent(ctx context.Context, o *owners.Object, reason owners.Reason, message string) {
	if c.options.DryRun {
		return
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
	if err != nil && !apierrors.IsAlreadyExists(err) && !errors.Is(err, context.Canceled) {
		c.log.Warn("cannot record an Event", "object", o.String(), "reason", reason, "error", err)
	}
}
