package gc

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/report"
)

const (
	orphanHeld    report.Reason = "OrphanHeld"
	writeFailed   report.Reason = "CollectionFailed"
	namespaceHeld report.Reason = "NamespaceHeld"
)

const (
	// eventTTL is how long an API server keeps an Event by default.
	eventTTL = time.Hour

	eventsPerSecond, eventBurst = 5, 200
)

// A holdReport is what was last said of an object that is left as it is. It is said again when the cause changes or the Event has expired.
type holdReport struct {
	reason  report.Reason
	subject string
	// recorded is when its Event was sent, and zero until then.
	recorded time.Time
}

func (c *Collector) reportHold(ctx context.Context, o *owners.Object, reason report.Reason, subject, message string) {
	c.mu.Lock()
	h, tracked := c.held[o.UID], c.judge.Graph.Get(o.UID) != nil
	changed := tracked && (h.reason != reason || h.subject != subject)
	if changed {
		h = holdReport{reason: reason, subject: subject}
		c.held[o.UID] = h
	}
	c.mu.Unlock()
	if changed {
		c.log.Warn(verbHold, "object", o.String(), "reason", reason, "message", message)
		result := resultDone
		if c.options.DryRun {
			result = resultDryRun
		}
		c.notify(o, verbHold, reason, result)
	}
	// Thousands of dependents can share one cause. Those over the limit get their Event on a later attempt.
	due := tracked && time.Since(h.recorded) > eventTTL && (reason == orphanHeld || c.eventLimit.TryAccept())
	if due && c.sendEvent(ctx, o, reason, message) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.held[o.UID] == h {
			c.held[o.UID] = holdReport{reason, subject, time.Now()}
		}
	}
}

// clearHold keeps the reports that did not come from the object's own worker.
func (c *Collector) clearHold(o *owners.Object, verdict owners.Verdict) {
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
	c.reportHold(ctx, o, v.Reason, string(v.Cause.Reference.UID), message)
	return nil
}

// reportFailure tells of an object that has failed several times, and of the orphan deletions that it holds up.
func (c *Collector) reportFailure(ctx context.Context, o *owners.Object, v owners.Verdict, err error) {
	switch v.Step {
	case owners.Look:
	case owners.Hold:
		c.reportHold(ctx, o, v.Reason, string(v.Cause.Reference.UID), v.Cause.Problem()+". This object is kept until that is repaired")
	default:
		c.reportHold(ctx, o, writeFailed, string(v.Step), fmt.Sprintf("cannot %s this object (%s), and will keep trying: %v", v.Step, v.Reason, err))
	}
	for _, link := range v.Links {
		if link.State == owners.Orphaning {
			c.holdOrphaning(ctx, link.Owner, o.Type.String(), fmt.Errorf("%s cannot be detached: %w", o, err))
		}
	}
}

// holdOrphaning cuts a long cause short, so that the Event has room for the remedy.
func (c *Collector) holdOrphaning(ctx context.Context, owner *owners.Object, resource string, cause error) {
	c.reportHold(ctx, owner, orphanHeld, resource, fmt.Sprintf("the orphan deletion is held so that no dependent is lost: %.700v. "+
		"Repair that, or run the collector with --ignore-resources=%s and leave any dependents of that type with dangling references", cause, resource))
}

// brokenDependentWatch says why an orphan deletion would never learn that its dependent has been detached. It needs the lock.
func (c *Collector) brokenDependentWatch(o *owners.Object, v owners.Verdict) error {
	if v.Step != owners.Wait || !o.Orphaning() {
		return nil
	}
	if w := c.watches[v.Blocker.Type.GroupResource()]; w != nil && w.err != nil {
		return &owners.Unseen{Resource: w.GroupResource(), Err: w.err}
	}
	return nil
}

func (c *Collector) reportBrokenDependentWatch(ctx context.Context, o *owners.Object, v owners.Verdict) {
	c.mu.Lock()
	err := c.brokenDependentWatch(o, v)
	c.mu.Unlock()
	if err != nil {
		c.holdOrphaning(ctx, o, v.Blocker.Type.String(), err)
	}
}

// sendEvent reports false if it is worth another try.
func (c *Collector) sendEvent(ctx context.Context, o *owners.Object, reason report.Reason, message string) bool {
	if c.options.DryRun {
		return true
	}
	about := corev1.ObjectReference{APIVersion: o.Type.GroupVersion().String(), Kind: o.Type.Kind, Namespace: o.Namespace, Name: o.Name, UID: o.UID}
	recorder := kube.Recorder{Client: c.api.CoreV1(), Part: "gc", Component: "swab-gc", Once: true}
	err := recorder.Record(ctx, about, corev1.EventTypeWarning, string(reason), message)
	if apierrors.IsForbidden(err) {
		c.log.Warn("cannot record an Event", "object", o.String(), "reason", reason, "error", err)
		return true
	}
	return err == nil
}
