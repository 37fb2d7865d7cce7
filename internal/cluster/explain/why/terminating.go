package why

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admission "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// The finalizers whose condition swab can check for itself.
const (
	ClaimProtection  = "kubernetes.io/pvc-protection"
	volumeProtection = "kubernetes.io/pv-protection"
	InstanceCleanup  = "customresourcecleanup.apiextensions.k8s.io"
	JobTracking      = "batch.kubernetes.io/job-tracking"
)

// A rule follows one thing that a terminating object waits for. A resource's rule gives nothing once only finalizers are left.
type rule func(context.Context, *owners.Object) []*Trace

// rules lists what a terminating object can wait for, because of its resource or of a finalizer. A new rule is a line here.
func (t *Tracer) rules() (byResource map[schema.GroupResource]rule, byFinalizer map[string]rule) {
	return map[schema.GroupResource]rule{
			view.Namespaces: t.namespace,
			view.Pods:       t.pod,
		}, map[string]rule{
			metav1.FinalizerDeleteDependents: t.cascade,
			metav1.FinalizerOrphanDependents: t.cascade,
			InstanceCleanup:                  t.definition,
			ClaimProtection:                  t.claim,
			volumeProtection:                 t.volume,
		}
}

func (t *Tracer) terminating(ctx context.Context, o *owners.Object) (traces []*Trace) {
	byResource, byFinalizer := t.rules()
	if explain := byResource[o.Type.GroupResource()]; explain != nil {
		traces = explain(ctx, o)
	}
	running := len(traces) > 0
	for _, finalizer := range o.Finalizers {
		switch explain := byFinalizer[finalizer]; {
		case explain != nil:
			traces = append(traces, explain(ctx, o)...)
		case strings.HasPrefix(finalizer, attacherPrefix):
			traces = append(traces, t.attacher(ctx, o, finalizer)...)
		case finalizer == JobTracking && running: // It goes once the pod has stopped.
		default:
			traces = append(traces, t.finalizer(ctx, o, finalizer)...)
		}
	}
	if len(traces) == 0 && len(o.Finalizers) == 0 {
		return via(o, "is being deleted", ends(causeAt(o, report.Stuck, CleanupPending,
			"no finalizer holds it, so the request that deleted it was probably cut short",
			Step{Do: "Delete it again", Command: t.Kubectl("delete", o, "--wait=false"), Risk: "none, it is already being deleted", Change: &Change{Verb: Delete, Object: o}})))
	}
	return traces
}

// recreatedWithin is the age up to which a late dependent points to a controller that keeps making them. An older one is stuck itself.
const recreatedWithin = 5 * time.Minute

// cascade explains a foreground or orphan deletion.
func (t *Tracer) cascade(ctx context.Context, o *owners.Object) []*Trace {
	t.Load(ctx, o.Namespace)
	mode, waitsFor := "in the foreground", t.Dependents(o)
	if o.Orphaning() {
		mode = "without its dependents"
	} else {
		waitsFor = slices.DeleteFunc(waitsFor, func(d *owners.Object) bool { return !d.Blocks(o) })
	}
	says := "is being deleted " + mode
	if len(waitsFor) == 0 {
		if t.Incomplete(ctx, o.Namespace) {
			return via(o, says, append(t.blockingWebhooks(ctx, o, update, false), ends(unreadable(o, "no dependent is in sight, but some types"))...))
		}
		return via(o, says+", and has no dependent left to wait for", t.collectorPending(ctx, o, update, "remove its finalizer"))
	}
	says += ", and waits for " + report.Count(len(waitsFor), "dependent")
	if o.Orphaning() {
		return via(o, says, via(waitsFor[0], "still refers to it", t.collectorPending(ctx, waitsFor[0], update, "remove the reference")))
	}
	var traces []*Trace
	isNew := func(d *owners.Object) bool {
		return t.CreatedAt(d).After(o.DeletedAt.Time) && t.Now.Sub(t.CreatedAt(d)) < recreatedWithin
	}
	if i := slices.IndexFunc(waitsFor, isNew); i >= 0 {
		traces = t.recreated(ctx, o, waitsFor[i])
	}
	older := slices.DeleteFunc(waitsFor, isNew)
	followed, leftOut := t.followEach(ctx, older)
	if leftOut > 0 {
		says += fmt.Sprintf("; swab has followed only %d of them, so there may be more causes", len(older)-leftOut)
	}
	if traces = append(traces, followed...); len(traces) == 0 {
		traces = ends(causeAt(o, report.Stuck, DeletionCycle,
			"what it waits for waits for it in turn. The built-in collector can stay in such a ring for ever; swab's collector breaks it", t.inBackground(o)))
	}
	return via(o, says, traces)
}

func (t *Tracer) recreated(ctx context.Context, owner, dependent *owners.Object) []*Trace {
	who := "a controller"
	if detail := t.Detail(ctx, dependent); detail.OwnerManager != "" {
		who = detail.OwnerManager
	}
	return via(dependent, "was created after that deletion began", ends(causeAt(owner, report.Stuck, DependentRecreated,
		who+" probably makes the dependents again as fast as they are deleted", t.inBackground(owner))))
}

func (t *Tracer) inBackground(o *owners.Object) Step {
	return Step{
		Do: "Delete it in the background instead", Command: t.Kubectl("delete", o, "--cascade=background", "--wait=false"),
		Risk: "it goes before its dependents, and not after them",
		// The effect is the same. The API server fails such a delete if it has a resourceVersion as its precondition.
		Change: t.removeFinalizer(o, metav1.FinalizerDeleteDependents).Change,
	}
}

// collectorPending explains why the collector has not yet taken the step that is due.
func (t *Tracer) collectorPending(ctx context.Context, o *owners.Object, op admission.OperationType, step string) []*Trace {
	if webhooks := t.blockingWebhooks(ctx, o, op, true); len(webhooks) > 0 {
		return webhooks
	}
	return ends(NewCause("controller", "garbage-collector", report.Stuck, CollectorPending,
		fmt.Sprintf("the collector's next step is to %s. If that does not happen soon, it is probably not running, or is refused", step), t.dryRun(o, op), t.runCollector()))
}

func (t *Tracer) runCollector() Step {
	return Step{
		Do: "If kube-controller-manager cannot be started, run swab's collector", Command: t.Command("swab", "", "controller", "--enable-garbage-collector"),
		Risk: "it collects all garbage in the cluster, which --dry-run lists first",
	}
}
