package view

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// Kind names a type as kubectl get -o name does.
func Kind(t *owners.Type) string { return strings.TrimSuffix(strings.ToLower(t.Kind)+"."+t.Group, ".") }

// Name is an object's name as kubectl and swab take it.
func Name(o *owners.Object) string { return Kind(o.Type) + "/" + o.Name }

// NameFrom adds the object's namespace, unless that is the one being talked of.
func NameFrom(namespace string, o *owners.Object) string {
	if o.Namespace == "" || o.Namespace == namespace {
		return Name(o)
	}
	return Name(o) + " in " + o.Namespace
}

// Key is namespace/name, or the name alone.
func Key(o *owners.Object) string { return strings.TrimPrefix(o.Namespace+"/"+o.Name, "/") }

// Since gives an age as kubectl prints it.
func (v *View) Since(t time.Time) string { return duration.HumanDuration(max(v.Now.Sub(t), 0)) }

// When gives a time and its age.
func (v *View) When(t time.Time) string {
	return fmt.Sprintf("%s (%s ago)", t.UTC().Format(time.RFC3339), v.Since(t))
}

// Resolve finds a type by any name that kubectl takes.
func (v *View) Resolve(mapper meta.RESTMapper, kind string) (*owners.Type, error) {
	versioned, resource := schema.ParseResourceArg(strings.ToLower(kind))
	guesses := []schema.GroupVersionResource{resource.WithVersion("")}
	if versioned != nil {
		guesses = slices.Insert(guesses, 0, *versioned)
	}
	for _, guess := range guesses {
		if found, err := mapper.ResourceFor(guess); err == nil && v.Type(found.GroupResource()) != nil {
			return v.Type(found.GroupResource()), nil
		}
	}
	// The catalog is ahead of discovery for a new CRD.
	var names []string
	for _, t := range v.Catalog.Types {
		spellings := []string{strings.ToLower(t.Kind), t.Resource, Kind(t), t.String()}
		if slices.Contains(spellings, strings.ToLower(kind)) {
			return t, nil
		}
		names = append(names, spellings...)
	}
	v.addFailedAPIs()
	return nil, fmt.Errorf("the server lists no type %q%s", kind, report.Suggest(strings.ToLower(kind), names))
}

// NotFound is the error for an object that does not exist, with a suggestion if a name is close.
func (v *View) NotFound(ctx context.Context, t *owners.Type, namespace, name string) error {
	where := ""
	if t.Namespaced {
		where = " in namespace " + namespace
	}
	return fmt.Errorf("there is no %s %q%s%s", Kind(t), name, where, report.Suggest(name, v.Names(ctx, t, namespace)))
}

// Names gives the names of a type's objects.
func (v *View) Names(ctx context.Context, t *owners.Type, namespace string) (names []string) {
	if !t.Namespaced {
		namespace = ""
	}
	objects, _ := v.LoadType(ctx, t.GroupResource(), namespace)
	for _, o := range objects {
		names = append(names, o.Name)
	}
	return names
}

// Shell writes commands to paste into a POSIX shell.
type Shell struct {
	// Flags choose the cluster, so that a pasted command cannot go to another one.
	Flags []string
}

// Command quotes each word. The namespace may be empty.
func (s Shell) Command(program, namespace string, args ...string) string {
	words := slices.Concat([]string{program}, args)
	if namespace != "" {
		words = append(words, "-n", namespace)
	}
	return report.ShellLine(append(words, s.Flags...)...)
}

// Kubectl is a kubectl command on one object.
func (s Shell) Kubectl(verb string, o *owners.Object, args ...string) string {
	return s.Command("kubectl", o.Namespace, append([]string{verb, Name(o)}, args...)...)
}
