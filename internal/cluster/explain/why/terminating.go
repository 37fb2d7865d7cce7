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
		case finalizer == JobTracking && running: // It goes once the pod has stopped.
		default:
			traces = append(traces, t.finalizer(ctx, o, finalizer)...)
		}
	}
	if len(traces) == 0 && len(o.Finalizers) == 0 {
		return via(o, "is being deleted", ends(causeAt(o, report.Stuck, CleanupPending,
			"no finalizer holds it, so the request that deleted it was probably cut short",
			Step{Do: "Delete it again", Command: t.Kubectl("delete", o, "--wait=false"), Risk: "none, it is already being deleted"})))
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
	traces = append(traces, t.followSample(ctx, slices.DeleteFunc(waitsFor, isNew))...)
	if len(traces) == 0 {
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

// finalizer looks for the controller that should remove a finalizer. Nothing in the API ties the two, so it guesses.
func (t *Tracer) finalizer(ctx context.Context, o *owners.Object, finalizer string) []*Trace {
	detail := t.Detail(ctx, o)
	if detail.Err == nil && t.Graph.Get(o.UID) == nil {
		return ends(causeAt(o, report.Keep, GracePeriod, "it has just gone"))
	}
	manager := detail.FinalizerManagers[finalizer]
	cause := NewCause("finalizer", finalizer, report.Stuck, FinalizerPending, "last written by "+manager)
	if manager == "" {
		cause.Message = "no writer of it is on record"
	}
	hints := nameHints(manager, finalizer)
	found := t.controllers.get(strings.Join(hints, " "), func() workloadMatch { return t.findWorkload(ctx, hints) })
	reinstall := Step{Do: "Install or start the controller that handles " + finalizer, Risk: "it acts on all its objects, not only this one"}
	switch {
	case manager == "kube-controller-manager":
		cause.Message += ", which has not removed it"
		cause.Steps = []Step{{Do: "Check that kube-controller-manager runs, and read its log", Risk: OnlyReads}}
	case found.workload != nil:
		cause.Message += fmt.Sprintf("; its controller is probably %s, which %s", found.workload, found.workload.state())
		if cause.Steps = []Step{found.workload.remedy(t.Shell)}; found.workload.ready == 0 {
			cause.Reason = ControllerDown
		}
	case found.incomplete:
		cause.Message += "; not all workloads could be read, so its controller was not found"
		cause.Steps = []Step{reinstall}
	default:
		cause.Reason, cause.Steps = ControllerMissing, []Step{reinstall}
		cause.Message += "; no workload has a name like that, so its controller was probably uninstalled, or runs outside the cluster"
	}
	path := fmt.Sprint("/metadata/finalizers/", slices.Index(o.Finalizers, finalizer))
	cause.Steps = append(cause.Steps, Step{
		Do: "Remove the finalizer", Command: t.patch(o, operation{"test", path, finalizer}, operation{Op: "remove", Path: path}),
		Risk: "its clean-up never runs, so what it guards, perhaps outside the cluster, is left behind", LastResort: true,
	})
	// A webhook that is down comes first: it would refuse the controller and the last resort alike.
	return via(o, "is being deleted, and waits for the finalizer "+finalizer, append(t.blockingWebhooks(ctx, o, update, false), ends(cause)...))
}

// genericWords are the default names of programs and libraries, and the parts of domains, that point to no workload.
var genericWords = []string{
	"", "manager", "main", "controller", "controller-manager", "operator", "app", "unknown", "go-http-client", "openapi-generator", "kopf", "helm",
	"finalizer", "finalizers", "k8s", "x-k8s", "kubernetes", "io", "com", "org", "net", "dev", "sh", "apps", "service", "resources", "storage",
}

// nameHints gives the words that a controller's workload may be named after, the best first.
func nameHints(manager, finalizer string) []string {
	generic := func(word string) bool {
		return slices.Contains(genericWords, word) || strings.HasPrefix(word, "kubectl")
	}
	if manager = strings.ToLower(manager); !generic(manager) {
		return []string{manager}
	}
	domain, _, _ := strings.Cut(strings.ToLower(finalizer), "/")
	return slices.DeleteFunc(strings.Split(domain, "."), generic)
}
