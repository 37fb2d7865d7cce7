package why

// This file ties a step's command to the write that swab fix makes in its place.

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// Verb is a kind of write.
type Verb string

// The verbs.
const (
	Patch Verb = "patch"
	// Start is a Patch that starts a workload, and so takes a while to have its effect.
	Start Verb = "start"
	// Touch sets the annotation TouchedKey.
	Touch Verb = "touch"
	// Delete is in the background.
	Delete      Verb = "delete"
	ForceDelete Verb = "force"
	// Finalize removes the finalizer that the consent names from a namespace's spec.
	Finalize Verb = "finalize"
)

// TouchedKey is an annotation whose only use is to wake a controller.
const TouchedKey = "swab.dev/touched"

// The flags of swab fix that each give a consent.
const (
	RemoveFinalizer  = "remove-finalizer"
	DeleteAPIService = "delete-apiservice"
	DeleteWebhook    = "delete-webhook"
	Detach           = "detach"
	DeletePod        = "delete-pod"
)

// Consent is what the user has to name before a step skips someone's clean-up or stops a pod. The zero value is none.
type Consent struct{ Flag, Name string }

func (c Consent) String() string { return "--" + c.Flag + "=" + c.Name }

// Change is one write to one version of one object.
type Change struct {
	Verb    Verb
	Object  *owners.Object
	Patch   []Operation
	Consent Consent
	// Refusal is why swab fix does not make the change, whatever the consent.
	Refusal string
	// Starting says that what should do the work is starting, so the cause may clear by itself.
	Starting bool
}

// Operation is part of a JSON patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// patch is a command that fails, and changes nothing, if the object or the entry in question has been replaced.
// It is empty for a manifest that kubectl cannot patch alone.
func (t *Tracer) patch(o *owners.Object, operations ...Operation) string {
	switch {
	case t.manifest == nil:
		return t.Kubectl("patch", o, "--type=json", "-p", encode(append([]Operation{{"test", "/metadata/uid", o.UID}}, operations...)...))
	case t.manifest.File == "":
		return ""
	}
	local := view.Shell{}.Command("kubectl", "", "patch", "--local", "--filename="+t.manifest.File, "--type=json", "-p", encode(operations...), "-o", "yaml")
	return local + " | " + t.Command("kubectl", o.Namespace, "apply", "-f", "-")
}

// patchStep has the command and the change of a patch, and no words yet.
func (t *Tracer) patchStep(o *owners.Object, operations ...Operation) Step {
	return Step{Command: t.patch(o, operations...), Change: &Change{Verb: Patch, Object: o, Patch: operations}}
}

func encode(operations ...Operation) string {
	body, _ := json.Marshal(operations) // The values are all strings and numbers.
	return string(body)
}

// Variants gives the cause, and then the same for each other object that it holds up.
func (c *Cause) Variants() []*Cause { return append([]*Cause{c}, c.Alike...) }

// forAllAlike replaces a command for the first of many objects with one for them all.
func (t *Tracer) forAllAlike(cause *Cause, root *owners.Object) {
	for i, step := range cause.Steps {
		if step.Change == nil || step.Change.Consent == (Consent{}) {
			continue
		}
		objects, consents := map[types.UID]bool{}, []Consent{}
		for _, variant := range cause.Variants() {
			for _, other := range variant.Steps {
				if other.Do == step.Do && other.Change != nil {
					objects[other.Change.Object.UID], consents = true, append(consents, other.Change.Consent)
				}
			}
		}
		switch count := len(objects); {
		case count == 1:
		case step.Change.Refusal != "":
			cause.Steps[i].Do += fmt.Sprintf(", for the first of %d objects", count)
		default:
			cause.Steps[i].Do += fmt.Sprintf(", for all %d objects", count)
			cause.Steps[i].Command = FixCommandWith(t.Shell, root, consents, "--apply")
		}
	}
}

// FixCommandWith is the command swab fix with consents, which it sorts.
func FixCommandWith(shell view.Shell, root *owners.Object, consents []Consent, more ...string) string {
	slices.SortFunc(consents, func(a, b Consent) int { return strings.Compare(a.String(), b.String()) })
	args := append([]string{"fix", view.Name(root)}, more...)
	for _, consent := range slices.Compact(consents) {
		args = append(args, consent.String())
	}
	return shell.Command("swab", root.Namespace, args...)
}

// FixCommand shows what swab fix would do about the causes, and is empty if that is nothing. It gives a consent only where no safer step is left.
func FixCommand(shell view.Shell, root *owners.Object, causes []*Cause) string {
	var consents []Consent
	possible := false
	for _, cause := range causes {
		for _, variant := range cause.Variants() {
			if i := slices.IndexFunc(variant.Steps, func(s Step) bool { return s.Change != nil && s.Change.Refusal == "" }); i >= 0 {
				if possible = true; variant.Steps[i].Change.Consent != (Consent{}) {
					consents = append(consents, variant.Steps[i].Change.Consent)
				}
			}
		}
	}
	if !possible {
		return ""
	}
	return FixCommandWith(shell, root, consents)
}

// Ending says since when the causes have held the object up, and how to mend them.
func Ending(v *view.View, root *owners.Object, causes []*Cause) (lines []string) {
	stuck := slices.DeleteFunc(slices.Clone(causes), func(c *Cause) bool { return c.Since.IsZero() || c.Verdict == report.Keep })
	if len(stuck) > 0 {
		lines = append(lines, "", "Stuck since "+v.When(slices.MinFunc(stuck, func(a, b *Cause) int { return a.Since.Compare(b.Since) }).Since)+".")
	}
	if command := FixCommand(v.Shell, root, causes); command != "" {
		lines = append(lines, "", "swab can take these steps. This shows which, and changes nothing until you add --apply:", "    "+command)
	}
	return lines
}
