package why

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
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

func (t *Tracer) terminating(ctx context.Context, o *owners.Object) (trails []*Trail) {
	switch o.Type.GroupResource() {
	case survey.Namespaces:
		trails = t.namespace(ctx, o)
	case survey.Pods:
		trails = t.pod(ctx, o)
	}
	running := len(trails) > 0
	for _, finalizer := range o.Finalizers {
		switch {
		case finalizer == metav1.FinalizerDeleteDependents || finalizer == metav1.FinalizerOrphanDependents:
			trails = append(trails, t.cascade(ctx, o)...)
		case finalizer == InstanceCleanup:
			trails = append(trails, t.definition(ctx, o)...)
		case finalizer == ClaimProtection:
			trails = append(trails, t.claim(ctx, o)...)
		case finalizer == volumeProtection:
			trails = append(trails, t.volume(ctx, o)...)
		case finalizer == JobTracking && running: // It goes once the pod has stopped.
		default:
			trails = append(trails, t.finalizer(ctx, o, finalizer)...)
		}
	}
	if len(trails) == 0 && len(o.Finalizers) == 0 {
		return via(o, "is being deleted", ends(causeAt(o, report.Stuck, CleanupPending,
			"no finalizer holds it, so the request that deleted it was probably cut short",
			Step{Do: "Delete it again", Command: t.Kubectl("delete", o, "--wait=false"), Risk: "none, it is already being deleted"})))
	}
	return trails
}

// churn is the age up to which a late dependent points to a controller that keeps making them. An older one is stuck itself.
const churn = 5 * time.Minute

// cascade explains a foreground or orphan deletion.
func (t *Tracer) cascade(ctx context.Context, o *owners.Object) []*Trail {
	t.Load(ctx, o.Namespace)
	mode, waitsFor := "in the foreground", t.Dependents(o)
	if o.Orphaning() {
		mode = "without its dependents"
	} else {
		waitsFor = slices.DeleteFunc(waitsFor, func(d *owners.Object) bool { return !d.Blocks(o) })
	}
	says := "is being deleted " + mode
	if len(waitsFor) == 0 {
		if t.Blind(ctx, o.Namespace) {
			return via(o, says, append(t.refusals(ctx, o, update, false), ends(unreadable(o, "no dependent is in sight, but some types"))...))
		}
		return via(o, says+", and has no dependent left to wait for", t.pending(ctx, o, update, "remove its finalizer"))
	}
	says += ", and waits for " + report.Count(len(waitsFor), "dependent")
	if o.Orphaning() {
		return via(o, says, via(waitsFor[0], "still refers to it", t.pending(ctx, waitsFor[0], update, "remove the reference")))
	}
	var trails []*Trail
	isNew := func(d *owners.Object) bool { return t.Born(d).After(o.DeletedAt.Time) && t.Now.Sub(t.Born(d)) < churn }
	if i := slices.IndexFunc(waitsFor, isNew); i >= 0 {
		trails = t.recreated(ctx, o, waitsFor[i])
	}
	trails = append(trails, t.traceSome(ctx, slices.DeleteFunc(waitsFor, isNew))...)
	if len(trails) == 0 {
		trails = ends(causeAt(o, report.Stuck, DeletionCycle,
			"what it waits for waits for it in turn. The built-in collector can stay in such a ring for ever; swab's collector breaks it", t.inBackground(o)))
	}
	return via(o, says, trails)
}

func (t *Tracer) recreated(ctx context.Context, owner, dependent *owners.Object) []*Trail {
	who := "a controller"
	if detail, _ := t.Detail(ctx, dependent); detail.Adopter != "" {
		who = detail.Adopter
	}
	return via(dependent, "was created after that deletion began", ends(causeAt(owner, report.Stuck, DependentRecreated,
		who+" probably makes the dependents again as fast as they are deleted", t.inBackground(owner))))
}

func (t *Tracer) inBackground(o *owners.Object) Step {
	return Step{
		Do: "Delete it in the background instead", Command: t.Kubectl("delete", o, "--cascade=background", "--wait=false"),
		Risk: "it goes before its dependents, and not after them",
	}
}

// pending explains why the collector has not yet taken the step that is due.
func (t *Tracer) pending(ctx context.Context, o *owners.Object, op operationType, step string) []*Trail {
	if refusals := t.refusals(ctx, o, op, true); len(refusals) > 0 {
		return refusals
	}
	return ends(NewCause("controller", "garbage-collector", report.Stuck, CollectorPending,
		fmt.Sprintf("the collector's next step is to %s. If that does not happen soon, it is probably not running, or is refused", step), t.rehearse(o, op), t.runCollector()))
}

func (t *Tracer) runCollector() Step {
	return Step{
		Do: "If kube-controller-manager cannot be started, run swab's collector", Command: t.Command("swab", "", "controller", "--enable-garbage-collector"),
		Risk: "it collects all garbage in the cluster, which --dry-run lists first",
	}
}
