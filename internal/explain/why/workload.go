package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/swab-gc/swab/internal/explain/survey"
	"github.com/swab-gc/swab/internal/owners"
	"github.com/swab-gc/swab/internal/report"
)

// A workload is what runs a controller, a webhook or an API.
type workload struct {
	object    *owners.Object
	stopped   bool
	ready     int32
	selector  *metav1.LabelSelector
	podLabels labels.Set
}

func (w *workload) String() string { return survey.NameFrom("", w.object) }

func (w *workload) state() string {
	switch {
	case w.ready > 0:
		return "has " + report.Count(int(w.ready), "ready pod")
	case w.stopped:
		return "is scaled to 0"
	}
	return "has no ready pod"
}

func (w *workload) remedy(shell survey.Shell) Step {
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

// workloads lists metadata. It is blind if some may be missing.
func (t *Tracer) workloads(ctx context.Context, namespace string) (all []*owners.Object, blind bool) {
	for _, resource := range []string{"deployments", "statefulsets", "daemonsets"} {
		objects, err := t.LoadType(ctx, appsv1.Resource(resource), namespace)
		all, blind = append(all, objects...), blind || err != nil
	}
	return slices.DeleteFunc(all, (*owners.Object).Terminating), blind
}

func (t *Tracer) readWorkload(ctx context.Context, o *owners.Object) *workload {
	apps, none := t.Client.AppsV1(), func(replicas *int32) bool { return replicas != nil && *replicas == 0 }
	switch o.Type.Resource {
	case "deployments":
		if w, err := apps.Deployments(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{}); t.Saw(o.Type.String(), err) {
			return &workload{o, none(w.Spec.Replicas), w.Status.ReadyReplicas, w.Spec.Selector, w.Spec.Template.Labels}
		}
	case "statefulsets":
		if w, err := apps.StatefulSets(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{}); t.Saw(o.Type.String(), err) {
			return &workload{o, none(w.Spec.Replicas), w.Status.ReadyReplicas, w.Spec.Selector, w.Spec.Template.Labels}
		}
	default:
		if w, err := apps.DaemonSets(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{}); t.Saw(o.Type.String(), err) {
			return &workload{o, false, w.Status.NumberReady, w.Spec.Selector, w.Spec.Template.Labels}
		}
	}
	return nil
}

type search struct {
	workload *workload
	blind    bool
}

// findWorkload takes the shortest name that has a clue as whole words, so an operator comes before its webhook.
func (t *Tracer) findWorkload(ctx context.Context, clues []string) search {
	all, blind := t.workloads(ctx, "")
	slices.SortStableFunc(all, func(a, b *owners.Object) int { return len(a.Name) - len(b.Name) })
	for _, clue := range clues {
		if i := slices.IndexFunc(all, func(o *owners.Object) bool { return strings.Contains("-"+o.Name+"-", "-"+clue+"-") }); i >= 0 {
			w := t.readWorkload(ctx, all[i])
			return search{w, w == nil}
		}
	}
	return search{blind: blind}
}

// A backend is the state of the Service behind a webhook or an API.
type backend struct {
	dead  bool
	state string
	steps []Step
}

func (t *Tracer) backend(ctx context.Context, name survey.ServiceName) backend {
	return t.backends.get(name, func() backend { return t.readBackend(ctx, name) })
}

func (t *Tracer) readBackend(ctx context.Context, name survey.ServiceName) backend {
	subject := fmt.Sprintf("its service/%s in %s", name.Name, name.Namespace)
	reinstall := []Step{{Do: "Install or start what served it", Risk: "none beyond running it again"}}
	service, err := t.Client.CoreV1().Services(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return backend{true, subject + " does not exist", reinstall}
	}
	endpoints, listErr := t.Client.DiscoveryV1().EndpointSlices(name.Namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + name.Name})
	if !t.Saw("services", err) || !t.Saw("endpointslices.discovery.k8s.io", listErr) {
		return backend{state: subject + " could not be read"}
	}
	b := backend{true, subject + " has no ready endpoint", reinstall}
	if service.Spec.ExternalName != "" || slices.ContainsFunc(endpoints.Items, hasReadyEndpoint) {
		b = backend{state: subject + " has an endpoint"}
	}
	candidates, _ := t.workloads(ctx, name.Namespace)
	for _, o := range candidates {
		if w := t.readWorkload(ctx, o); w != nil && len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(w.podLabels) {
			return backend{b.dead, fmt.Sprintf("%s, and %s %s", b.state, survey.Name(o), w.state()), []Step{w.remedy(t.Shell)}}
		}
	}
	return b
}

func hasReadyEndpoint(slice discoveryv1.EndpointSlice) bool {
	return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.Conditions.Ready == nil || *e.Conditions.Ready })
}
