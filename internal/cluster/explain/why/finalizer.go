package why

// This file looks for the controller that should remove a finalizer. Nothing in the API ties the two, so it guesses.

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

const controllerManager = "kube-controller-manager"

func (t *Tracer) finalizer(ctx context.Context, o *owners.Object, finalizer string) []*Trace {
	detail := t.Detail(ctx, o)
	if detail.Err == nil && t.Graph.Get(o.UID) == nil {
		return ends(justGone(o))
	}
	cause := t.finalizerCause(ctx, o, finalizer, detail.FinalizerManagers[finalizer], t.removeFinalizer(o, finalizer))
	if detail.Err != nil {
		cause.Steps[len(cause.Steps)-1].Change.Refusal = "who wrote it could not be read"
	}
	if last := len(cause.Steps) - 1; o.Type.GroupResource() == view.Pods {
		cause.Steps = append(cause.Steps[:last], t.retainingData(ctx, cause.Steps[last])...)
	}
	// A webhook that is down comes first: it would refuse the controller and the last resort alike.
	return via(o, "is being deleted, and waits for the finalizer "+finalizer, append(t.blockingWebhooks(ctx, o, update, false), ends(cause)...))
}

func (t *Tracer) removeFinalizer(o *owners.Object, finalizer string) Step {
	path := fmt.Sprint("/metadata/finalizers/", slices.Index(o.Finalizers, finalizer))
	return t.patchStep(o, Operation{"test", path, finalizer}, Operation{Op: "remove", Path: path})
}

// finalizerCause takes a removal that has only its command and its change, and makes that the last step.
func (t *Tracer) finalizerCause(ctx context.Context, o *owners.Object, finalizer, manager string, removal Step) *Cause {
	known := knownFinalizer(o.Type, finalizer)
	cause := NewCause("finalizer", finalizer, report.Stuck, FinalizerPending, "last written by "+manager)
	switch {
	case known.handler != "":
		cause.Message = "it is handled by " + known.handler
	case manager == "":
		cause.Message = "no writer of it is on record"
	}
	if manager == controllerManager || known.handler == controllerManager {
		cause.Message += ", which has not removed it"
		cause.Steps = []Step{{Do: "Check that kube-controller-manager runs, and read its log", Risk: OnlyReads}}
		removal.Change.Refusal = t.controllerManagerRefusal(ctx)
	} else {
		hints := slices.Concat(known.workloads, nameHints(manager, finalizer))
		found := t.controllers.get(strings.Join(hints, " "), func() controllerMatch { return t.findController(ctx, hints) })
		t.describeController(cause, found)
		// A word of the finalizer's domain is too weak a hint to start a workload on.
		if w := found.workload; w != nil && !slices.ContainsFunc(nameHints(manager, ""), func(hint string) bool { return hasWords(w.object.Name, hint) }) {
			cause.Steps[0].Change = nil
		}
		removal.Change.Refusal, removal.Change.Starting = found.refusal(), found.alive != nil && found.alive.starting
	}
	removal.Do, removal.LastResort, removal.Change.Consent = "Remove the finalizer", true, Consent{RemoveFinalizer, finalizer}
	removal.Risk = "its clean-up never runs, so " + cmp.Or(known.leftBehind, "what it guards, perhaps outside the cluster, is left behind")
	cause.Steps = append(cause.Steps, removal)
	return cause
}

func (t *Tracer) describeController(cause *Cause, found controllerMatch) {
	reinstall := Step{Do: "Install or start the controller that handles " + cause.Name, Risk: "it acts on all its objects, not only this one"}
	switch w := found.workload; {
	case w != nil && w.ready > 0:
		cause.Message, cause.Steps = cause.Message+fmt.Sprintf("; its controller is probably %s, which %s", w, w.state()), []Step{w.remedy(t.Shell)}
	case found.lease != "":
		cause.Message += "; its controller probably runs, since the Lease " + found.lease + " is being renewed"
		cause.Steps = []Step{{Do: "Read the log of whatever holds that Lease", Risk: OnlyReads}}
	case w != nil:
		cause.Reason, cause.Message, cause.Steps = ControllerDown, cause.Message+fmt.Sprintf("; its controller is probably %s, which %s", w, w.state()), []Step{w.remedy(t.Shell)}
	case found.incomplete:
		cause.Message, cause.Steps = cause.Message+"; not all workloads could be read, so its controller was not found", []Step{reinstall}
	default:
		cause.Reason, cause.Steps = ControllerMissing, []Step{reinstall}
		cause.Message += "; no workload has a name like that, so its controller was probably uninstalled, or runs outside the cluster"
	}
}

// controllerManagerRefusal is empty only if a Lease shows that kube-controller-manager has stopped.
func (t *Tracer) controllerManagerRefusal(ctx context.Context) string {
	if renewed, exists := t.readLeases(ctx).renewed[metav1.NamespaceSystem+"/"+controllerManager]; exists && !renewed {
		return ""
	}
	return "nothing shows that kube-controller-manager has stopped"
}

type controllerMatch struct {
	// workload is the best guess, and alive is any workload with such a name that runs or is starting.
	workload, alive *workload
	// lease is one that is being renewed, as by a controller outside the cluster.
	lease                    string
	incomplete, leasesUnseen bool
}

// refusal says why swab fix must leave the finalizer, if it must.
func (m controllerMatch) refusal() string {
	switch {
	case m.alive != nil:
		return fmt.Sprintf("its controller may be %s, which %s", m.alive, m.alive.state())
	case m.lease != "":
		return "its controller seems to be running, since the Lease " + m.lease + " is being renewed"
	case m.incomplete || m.leasesUnseen:
		return "not all workloads and Leases could be read, so its controller may be running"
	}
	return ""
}

// findController guesses the shortest name that has the best hint as whole words, so an operator comes before its webhook.
// Of several with that name, it takes one that runs.
func (t *Tracer) findController(ctx context.Context, hints []string) (found controllerMatch) {
	all, incomplete := t.workloads(ctx, "")
	leases := t.readLeases(ctx)
	found.incomplete, found.leasesUnseen = incomplete, leases.err != nil
	slices.SortStableFunc(all, func(a, b *owners.Object) int { return len(a.Name) - len(b.Name) })
	for _, hint := range hints {
		found.lease = cmp.Or(found.lease, leases.renewedLike(hint))
		for _, o := range all {
			isGuess := found.workload == nil || o.Name == found.workload.object.Name
			if !hasWords(o.Name, hint) || !isGuess && (found.alive != nil || hasWords(o.Name, "webhook")) {
				continue
			}
			w := t.readWorkload(ctx, o)
			if w == nil {
				found.incomplete = true
				continue
			}
			if isGuess && (found.workload == nil || w.ready > found.workload.ready) {
				found.workload = w
			}
			if w.ready > 0 || w.starting {
				found.alive = w
			}
		}
	}
	return found
}

var separators = strings.NewReplacer(".", "-", "_", "-")

func hasWords(name, words string) bool {
	return strings.Contains("-"+separators.Replace(name)+"-", "-"+separators.Replace(words)+"-")
}

type leases struct {
	// renewed says, by namespace and name, whether each is still being renewed.
	renewed map[string]bool
	err     error
}

func (t *Tracer) readLeases(ctx context.Context) leases {
	return t.leases.get("", func() leases {
		all := leases{renewed: map[string]bool{}}
		// The Leases only add caution, so a user who may not read them still gets an answer.
		all.err = view.Try(ctx, t.View, coordinationv1.SchemeGroupVersion.WithResource("leases"), "", "", func(lease *coordinationv1.Lease) {
			if spec := lease.Spec; lease.Namespace != corev1.NamespaceNodeLease {
				all.renewed[lease.Namespace+"/"+lease.Name] = spec.RenewTime != nil && t.Now.Sub(spec.RenewTime.Time) < restartTime
			}
		})
		return all
	})
}

func (l leases) renewedLike(hint string) (first string) {
	for key, renewed := range l.renewed {
		if _, name, _ := strings.Cut(key, "/"); renewed && hasWords(name, hint) && (first == "" || key < first) {
			first = key
		}
	}
	return first
}

// genericWords are the default names of programs and libraries, and the parts of domains, that point to no workload.
var genericWords = []string{
	"", "manager", "main", "controller", "controller-manager", "operator", "app", "unknown", "go-http-client", "openapi-generator", "kopf", "helm",
	"finalizer", "finalizers", "k8s", "x-k8s", "kubernetes", "io", "com", "org", "net", "dev", "sh", "apps", "service", "resources", "storage",
}

// nameHints gives the words that a controller's workload may be named after, the best first.
// The writer may only be the tool that created the object, so the finalizer's domain counts too.
func nameHints(manager, finalizer string) []string {
	domain, _, _ := strings.Cut(strings.ToLower(finalizer), "/")
	return slices.DeleteFunc(append([]string{strings.ToLower(manager)}, strings.Split(domain, ".")...), func(word string) bool {
		return slices.Contains(genericWords, word) || strings.HasPrefix(word, "kubectl")
	})
}
