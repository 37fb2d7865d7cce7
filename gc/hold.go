package gc

import (
	"context"
	"fmt"
	"time"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

const (
	orphanHeld    owners.Reason = "OrphanHeld"
	writeFailed   owners.Reason = "CollectionFailed"
	namespaceHeld owners.Reason = "NamespaceHeld"
)

// A hold is reported once, and again when its cause changes or its Event has expired.
type hold struct {
	reason  owners.Reason
	subject string
	// recorded is when its Event was sent, and zero until then.
	recorded time.Time
}

func (c *Collector) hold(ctx context.Context, o *owners.Object, reason owners.Reason, subject, message string) {
	c.mu.Lock()
	h, tracked := c.held[o.UID], c.judge.Graph.Get(o.UID) != nil
	isNews := tracked && (h.reason != reason || h.subject != subject)
	if isNews {
		h = hold{reason: reason, subject: subject}
		c.held[o.UID] = h
	}
	c.mu.Unlock()
	if isNews {
		c.log.Warn(verbHold, "object", o.String(), "reason", reason, "message", message)
		result := resultDone
		if c.options.DryRun {
			result = resultDryRun
		}
		c.notify(o, verbHold, reason, result)
	}
	// Thousands of dependents can share one cause. Those over the limit get their Event on a later turn.
	due := tracked && time.Since(h.recorded) > eventLife && (reason == orphanHeld || c.eventLimit.TryAccept())
	if due && c.sendEvent(ctx, o, reason, message) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.held[o.UID] == h {
			c.held[o.UID] = hold{reason, subject, time.Now()}
		}
	}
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
		"Repair that, or run the collector with --ignore-resources=%s and leave any dependents of that type with dangling references", cause, resource))
}

// waitsBlindly says why an orphan deletion would never learn that its dependent has been detached. It needs the lock.
func (c *Collector) waitsBlindly(o *owners.Object, v owners.Verdict) error {
	if v.Step != owners.Wait || !o.Orphaning() {
		return nil
	}
	if w := c.watches[v.Blocker.Type.GroupResource()]; w != nil && w.err != nil {
		return &owners.Unseen{Resource: w.GroupResource(), Err: w.err}
	}
	return nil
}

func (c *Collector) reportBlindWait(ctx context.Context, o *owners.Object, v owners.Verdict) {
	c.mu.Lock()
	err := c.waitsBlindly(o, v)
	c.mu.Unlock()
	if err != nil {
		c.holdOrphaning(ctx, o, v.Blocker.Type.String(), err)
	}
}
