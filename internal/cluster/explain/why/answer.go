package why

import (
	"context"
	"fmt"
	"slices"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// Hop is one statement on the way to a cause.
type Hop struct {
	Object    string `json:"object"`
	Namespace string `json:"namespace,omitempty"`
	Says      string `json:"says"`
}

// Answer is one root cause, and the way to it from the object in question.
type Answer struct {
	Cause
	Chain []Hop `json:"chain"`
}

// Explain answers for an object in the cluster.
func Explain(ctx context.Context, view *survey.View, o *owners.Object) []Answer {
	t := NewTracer(view)
	// An owner under an API that is not served can only be found by its UID.
	if slices.ContainsFunc(view.Decide(ctx, o).Links, Suspect) {
		view.Load(ctx, o.Namespace)
	}
	trails := t.Trace(ctx, o)
	if o.Type.GroupResource() == survey.Pods {
		trails = append(trails, t.onNode(ctx, o)...)
	}
	return answers(trails)
}

// ExplainManifest answers for an object as it would be once created from a file.
func ExplainManifest(ctx context.Context, view *survey.View, o *owners.Object, file string) []Answer {
	t := NewTracer(view)
	t.manifest = file
	if cause := t.BadReference(o, view.Decide(ctx, o)); cause != nil {
		return answers(via(o, "would be created with a bad owner reference", ends(cause)))
	}
	return answers(via(o, "would be created with no bad owner reference", ends(causeAt(o, report.Keep, NotDeleted, "the collector would leave it alone"))))
}

// ExplainGone gives what the nodes still have of a pod that the API server no longer has.
func ExplainGone(ctx context.Context, view *survey.View, o *owners.Object) []Answer {
	var trails []*Trail
	if t := NewTracer(view); o.Type.GroupResource() == survey.Pods {
		for _, r := range view.NodeReports(ctx) {
			trails = append(trails, t.leftovers(o, r)...)
		}
	}
	return answers(via(o, "is gone from the API server", trails))
}

func answers(trails []*Trail) (all []Answer) {
	for _, trail := range trails {
		answer := Answer{Cause: *trail.Cause, Chain: []Hop{}}
		for ; trail.object != nil; trail = trail.next {
			answer.Chain = append(answer.Chain, Hop{survey.Name(trail.object), trail.object.Namespace, trail.says})
		}
		all = append(all, answer)
	}
	return all
}

// What fits on a screen. The document has it all.
const shownCauses, shownAtEachEnd = 5, 4

// Lines words the answers for a person. The lines are not yet printable.
func Lines(all []Answer) (lines []string) {
	for i, answer := range all[:min(len(all), shownCauses)] {
		if i > 0 {
			lines = append(lines, "")
		}
		if len(all) > 1 {
			lines = append(lines, fmt.Sprintf("Cause %d of %d:", i+1, len(all)))
		}
		lines = append(lines, answer.chainLines()...)
		for j, step := range answer.Steps {
			label := "Next"
			if step.LastResort {
				label = "Last resort"
			} else if j > 0 {
				label = "Or"
			}
			if lines = append(lines, "", label+": "+step.Do+"."); step.Command != "" {
				lines = append(lines, "    "+step.Command)
			}
			lines = append(lines, "  Risk: "+step.Risk+".")
		}
	}
	if more := len(all) - shownCauses; more > 0 {
		lines = append(lines, "", fmt.Sprintf("-o json lists %s.", report.Count(more, "more cause")))
	}
	return lines
}

func (a Answer) chainLines() (lines []string) {
	namespace := ""
	for _, hop := range a.Chain {
		if hop.Namespace != "" && hop.Namespace != namespace {
			hop.Object, namespace = hop.Object+" in "+hop.Namespace, hop.Namespace
		}
		lines = append(lines, hop.Object+" "+hop.Says)
	}
	if hidden := len(lines) - 2*shownAtEachEnd; hidden > 1 {
		lines = slices.Replace(lines, shownAtEachEnd, shownAtEachEnd+hidden, fmt.Sprintf("(%d more, which -o json lists)", hidden))
	}
	lines = append(lines, fmt.Sprintf("%s [%s]", a.Message, a.Reason))
	for i := 1; i < len(lines); i++ {
		lines[i] = "  → " + lines[i]
	}
	return lines
}
