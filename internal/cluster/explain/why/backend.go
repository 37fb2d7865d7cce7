package why

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// serviceName is the Service behind an APIService or a webhook.
type serviceName struct{ Namespace, Name string }

// A backend is the state of the Service behind a webhook or an API.
type backend struct {
	down, starting bool
	state          string
	steps          []Step
}

// refusal says why swab fix does not remove what the backend serves. It is empty only if that is known to be down.
func (b backend) refusal() string {
	if b.down && !b.starting {
		return ""
	}
	return "what serves it may be running or starting"
}

func (t *Tracer) backend(ctx context.Context, name serviceName) backend {
	return t.backends.get(name, func() backend { return t.readBackend(ctx, name) })
}

func (t *Tracer) readBackend(ctx context.Context, name serviceName) backend {
	subject := fmt.Sprintf("its service/%s in %s", name.Name, name.Namespace)
	reinstall := []Step{{Do: "Install or start what served it", Risk: "none beyond running it again"}}
	service, absent := view.Read[corev1.Service](ctx, t.View, corev1.Resource("services"), name.Namespace, name.Name)
	if absent {
		return backend{down: true, state: subject + " does not exist", steps: reinstall}
	}
	ready, endpointSlices := false, discoveryv1.SchemeGroupVersion.WithResource("endpointslices")
	err := view.Each(ctx, t.View, endpointSlices, name.Namespace, discoveryv1.LabelServiceName+"="+name.Name, func(slice *discoveryv1.EndpointSlice) {
		ready = ready || slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.Conditions.Ready == nil || *e.Conditions.Ready })
	})
	if service == nil || err != nil {
		return backend{state: subject + " could not be read"}
	}
	b := backend{down: true, state: subject + " has no ready endpoint", steps: reinstall}
	if service.Spec.ExternalName != "" || ready {
		b = backend{state: subject + " has an endpoint"}
	}
	if len(service.Spec.Selector) == 0 {
		return b
	}
	candidates, _ := t.workloads(ctx, name.Namespace)
	for _, o := range candidates {
		if w := t.readWorkload(ctx, o); w != nil && labels.SelectorFromSet(service.Spec.Selector).Matches(w.podLabels) {
			return backend{b.down, w.starting, fmt.Sprintf("%s, and %s %s", b.state, view.Name(o), w.state()), []Step{w.remedy(t.Shell)}}
		}
	}
	return b
}

// restartTime is how long a controller may be without a ready pod, or without renewing its Lease, and still count as alive.
const restartTime = 2 * time.Minute

// A workload is what runs a controller, a webhook or an API.
type workload struct {
	object            *owners.Object
	stopped, starting bool
	ready             int32
	selector          *metav1.LabelSelector
	podLabels         labels.Set
}

func (w *workload) String() string { return view.NameFrom("", w.object) }

func (w *workload) state() string {
	switch {
	case w.ready > 0:
		return "has " + report.Count(int(w.ready), "ready pod")
	case w.stopped:
		return "is scaled to 0"
	case w.starting:
		return "is starting"
	}
	return "has no ready pod"
}

func (w *workload) remedy(shell view.Shell) Step {
	switch {
	case w.ready > 0:
		return Step{Do: "Read its log", Command: shell.Kubectl("logs", w.object, "--all-containers", "--tail=50"), Risk: OnlyReads}
	case w.stopped:
		return Step{
			Do: "Start it again", Command: shell.Kubectl("scale", w.object, "--replicas=1"), Risk: "it resumes all its work, and someone may have stopped it on purpose",
			Change: &Change{Verb: Start, Object: w.object, Patch: []Operation{{"replace", "/spec/replicas", 1}}},
		}
	}
	return Step{
		Do: "Find out why its pods are not ready, and repair that", Risk: OnlyReads,
		Command: shell.Command("kubectl", w.object.Namespace, "describe", "pods", "-l", metav1.FormatLabelSelector(w.selector)),
	}
}

// workloads lists metadata. After a failed list, some may be missing.
func (t *Tracer) workloads(ctx context.Context, namespace string) (all []*owners.Object, incomplete bool) {
	for _, resource := range []string{"deployments", "statefulsets", "daemonsets"} {
		objects, err := t.LoadType(ctx, appsv1.Resource(resource), namespace)
		all, incomplete = append(all, objects...), incomplete || err != nil
	}
	return slices.DeleteFunc(all, (*owners.Object).Terminating), incomplete
}

// readWorkload takes the fields that the three kinds share, and gives nil if it cannot.
func (t *Tracer) readWorkload(ctx context.Context, o *owners.Object) *workload {
	w, _ := view.Read[struct {
		Metadata struct{ Generation int64 }
		Spec     struct {
			Replicas *int32
			Selector *metav1.LabelSelector
			Template struct{ Metadata struct{ Labels labels.Set } }
		}
		Status struct {
			ReadyReplicas, NumberReady int32
			ObservedGeneration         int64
			Conditions                 []metav1.Condition
		}
	}](ctx, t.View, o.Type.GroupResource(), o.Namespace, o.Name)
	if w == nil {
		return nil
	}
	found := &workload{
		object: o, stopped: w.Spec.Replicas != nil && *w.Spec.Replicas == 0, ready: max(w.Status.ReadyReplicas, w.Status.NumberReady),
		selector: w.Spec.Selector, podLabels: w.Spec.Template.Metadata.Labels,
	}
	if found.stopped || found.ready > 0 {
		return found
	}
	recent := func(at metav1.Time) bool { return t.Now.Sub(at.Time) < restartTime }
	found.starting = w.Status.ObservedGeneration < w.Metadata.Generation ||
		slices.ContainsFunc(w.Status.Conditions, func(c metav1.Condition) bool { return recent(c.LastTransitionTime) })
	if w.Spec.Selector != nil && view.Each(ctx, t.View, view.Pods.WithVersion("v1"), o.Namespace, metav1.FormatLabelSelector(w.Spec.Selector), func(pod *corev1.Pod) {
		found.starting = found.starting || recent(pod.CreationTimestamp)
	}) != nil {
		return nil
	}
	return found
}
