package why

import (
	"context"
	"fmt"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/kube"
)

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
	if kube.Absent(err, name.Name) {
		return backend{true, subject + " does not exist", reinstall}
	}
	endpoints, listed := survey.ListJSON[endpointSlice](ctx, t.View, discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), name.Namespace, discoveryv1.LabelServiceName+"="+name.Name)
	if !t.Saw("services", err) || !listed {
		return backend{state: subject + " could not be read"}
	}
	b := backend{true, subject + " has no ready endpoint", reinstall}
	if service.Spec.ExternalName != "" || slices.ContainsFunc(endpoints, hasReadyEndpoint) {
		b = backend{state: subject + " has an endpoint"}
	}
	if len(service.Spec.Selector) == 0 {
		return b
	}
	candidates, _ := t.workloads(ctx, name.Namespace)
	for _, o := range candidates {
		if w := t.readWorkload(ctx, o); w != nil && labels.SelectorFromSet(service.Spec.Selector).Matches(w.podLabels) {
			return backend{b.dead, fmt.Sprintf("%s, and %s %s", b.state, survey.Name(o), w.state()), []Step{w.remedy(t.Shell)}}
		}
	}
	return b
}

type endpointSlice struct{ Endpoints []discoveryv1.Endpoint }

func hasReadyEndpoint(slice endpointSlice) bool {
	return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.Conditions.Ready == nil || *e.Conditions.Ready })
}
