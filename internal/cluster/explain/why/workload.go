package why

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/owners"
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

// readWorkload takes the fields that the three kinds share, and gives nil if it cannot.
func (t *Tracer) readWorkload(ctx context.Context, o *owners.Object) *workload {
	var w struct {
		Spec struct {
			Replicas *int32
			Selector *metav1.LabelSelector
			Template struct{ Metadata struct{ Labels labels.Set } }
		}
		Status struct{ ReadyReplicas, NumberReady int32 }
	}
	if !t.ReadJSON(ctx, o.Type.GroupVersionResource, o.Namespace, o.Name, &w) {
		return nil
	}
	stopped := w.Spec.Replicas != nil && *w.Spec.Replicas == 0
	return &workload{o, stopped, max(w.Status.ReadyReplicas, w.Status.NumberReady), w.Spec.Selector, w.Spec.Template.Metadata.Labels}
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
