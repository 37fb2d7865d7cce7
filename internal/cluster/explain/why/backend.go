package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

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
	down  bool
	state string
	steps []Step
}

func (t *Tracer) backend(ctx context.Context, name serviceName) backend {
	return t.backends.get(name, func() backend { return t.readBackend(ctx, name) })
}

func (t *Tracer) readBackend(ctx context.Context, name serviceName) backend {
	subject := fmt.Sprintf("its service/%s in %s", name.Name, name.Namespace)
	reinstall := []Step{{Do: "Install or start what served it", Risk: "none beyond running it again"}}
	service, absent := view.Read[corev1.Service](ctx, t.View, corev1.Resource("services"), name.Namespace, name.Name)
	if absent {
		return backend{true, subject + " does not exist", reinstall}
	}
	ready, endpointSlices := false, discoveryv1.SchemeGroupVersion.WithResource("endpointslices")
	err := view.Each(ctx, t.View, endpointSlices, name.Namespace, discoveryv1.LabelServiceName+"="+name.Name, func(slice *discoveryv1.EndpointSlice) {
		ready = ready || slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.Conditions.Ready == nil || *e.Conditions.Ready })
	})
	if service == nil || err != nil {
		return backend{state: subject + " could not be read"}
	}
	b := backend{true, subject + " has no ready endpoint", reinstall}
	if service.Spec.ExternalName != "" || ready {
		b = backend{state: subject + " has an endpoint"}
	}
	if len(service.Spec.Selector) == 0 {
		return b
	}
	candidates, _ := t.workloads(ctx, name.Namespace)
	for _, o := range candidates {
		if w := t.readWorkload(ctx, o); w != nil && labels.SelectorFromSet(service.Spec.Selector).Matches(w.podLabels) {
			return backend{b.down, fmt.Sprintf("%s, and %s %s", b.state, view.Name(o), w.state()), []Step{w.remedy(t.Shell)}}
		}
	}
	return b
}

// A workload is what runs a controller, a webhook or an API.
type workload struct {
	object    *owners.Object
	stopped   bool
	ready     int32
	selector  *metav1.LabelSelector
	podLabels labels.Set
}

func (w *workload) String() string { return view.NameFrom("", w.object) }

func (w *workload) state() string {
	switch {
	case w.ready > 0:
		return "has " + report.Count(int(w.ready), "ready pod")
	case w.stopped:
		return "is scaled to 0"
	}
	return "has no ready pod"
}

func (w *workload) remedy(shell view.Shell) Step {
	switch {
	case w.ready > 0:
		return Step{Do: "Read its log", Command: shell.Kubectl("logs", w.object, "--all-containers", "--tail=50"), Risk: OnlyReads}
	case w.stopped:
		return Step{Do: "Start it again", Command: shell.Kubectl("scale", w.object, "--replicas=1"), Risk: "it resumes all its work, and someone may have stopped it on purpose"}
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
		Spec struct {
			Replicas *int32
			Selector *metav1.LabelSelector
			Template struct{ Metadata struct{ Labels labels.Set } }
		}
		Status struct{ ReadyReplicas, NumberReady int32 }
	}](ctx, t.View, o.Type.GroupResource(), o.Namespace, o.Name)
	if w == nil {
		return nil
	}
	stopped := w.Spec.Replicas != nil && *w.Spec.Replicas == 0
	return &workload{o, stopped, max(w.Status.ReadyReplicas, w.Status.NumberReady), w.Spec.Selector, w.Spec.Template.Metadata.Labels}
}

type workloadMatch struct {
	workload   *workload
	incomplete bool
}

// findWorkload takes the shortest name that has a hint as whole words, so an operator comes before its webhook.
func (t *Tracer) findWorkload(ctx context.Context, hints []string) workloadMatch {
	all, incomplete := t.workloads(ctx, "")
	slices.SortStableFunc(all, func(a, b *owners.Object) int { return len(a.Name) - len(b.Name) })
	for _, hint := range hints {
		if i := slices.IndexFunc(all, func(o *owners.Object) bool { return strings.Contains("-"+o.Name+"-", "-"+hint+"-") }); i >= 0 {
			w := t.readWorkload(ctx, all[i])
			return workloadMatch{w, w == nil}
		}
	}
	return workloadMatch{incomplete: incomplete}
}
