package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// finalizer looks for the controller that should remove a finalizer. Nothing in the API ties the two, so it guesses.
func (t *Tracer) finalizer(ctx context.Context, o *owners.Object, finalizer string) []*Trail {
	detail, err := t.Detail(ctx, o)
	if err == nil && t.Graph.Get(o.UID) == nil {
		return ends(causeAt(o, report.Keep, GracePeriod, "it has just gone"))
	}
	writer := detail.Writers[finalizer]
	cause := NewCause("finalizer", finalizer, report.Stuck, FinalizerPending, "last written by "+writer)
	if writer == "" {
		cause.Message = "no writer of it is on record"
	}
	clues := cluesTo(writer, finalizer)
	found := t.operators.get(strings.Join(clues, " "), func() search { return t.findWorkload(ctx, clues) })
	reinstall := Step{Do: "Install or start the controller that handles " + finalizer, Risk: "it acts on all its objects, not only this one"}
	switch {
	case writer == "kube-controller-manager":
		cause.Message += ", which has not removed it"
		cause.Steps = []Step{{Do: "Check that kube-controller-manager runs, and read its log", Risk: OnlyReads}}
	case found.workload != nil:
		cause.Message += fmt.Sprintf("; its controller is probably %s, which %s", found.workload, found.workload.state())
		if cause.Steps = []Step{found.workload.remedy(t.Shell)}; found.workload.ready == 0 {
			cause.Reason = ControllerDown
		}
	case found.blind:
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
	// A dead webhook comes first: it would refuse the controller and the last resort alike.
	return via(o, "is being deleted, and waits for the finalizer "+finalizer, append(t.refusals(ctx, o, update, false), ends(cause)...))
}

// vagueWords are the default names of programs and libraries, and the parts of domains, that point to no workload.
var vagueWords = []string{
	"", "manager", "main", "controller", "controller-manager", "operator", "app", "unknown", "go-http-client", "openapi-generator", "kopf", "helm",
	"finalizer", "finalizers", "k8s", "x-k8s", "kubernetes", "io", "com", "org", "net", "dev", "sh", "apps", "service", "resources", "storage",
}

// cluesTo gives the words that a controller's workload may be named after, the best first.
func cluesTo(writer, finalizer string) []string {
	vague := func(word string) bool { return slices.Contains(vagueWords, word) || strings.HasPrefix(word, "kubectl") }
	if writer = strings.ToLower(writer); !vague(writer) {
		return []string{writer}
	}
	domain, _, _ := strings.Cut(strings.ToLower(finalizer), "/")
	return slices.DeleteFunc(strings.Split(domain, "."), vague)
}
