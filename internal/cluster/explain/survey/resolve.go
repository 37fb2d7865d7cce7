package survey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

// Target is an object as a user names it.
type Target struct{ Kind, Name string }

// ParseTarget takes KIND/NAME or KIND NAME.
func ParseTarget(args []string) (Target, error) {
	kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	if kind == "" || name == "" || len(args) > 2 || strings.Contains(name, "/") {
		return Target{}, errors.New("name one object, as KIND/NAME or KIND NAME, and its namespace with -n")
	}
	if problems := rest.IsValidPathSegmentName(name); len(problems) > 0 {
		return Target{}, fmt.Errorf("the name %q %s", name, problems[0])
	}
	return Target{kind, name}, nil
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
	v.missFailedAPIs()
	return nil, fmt.Errorf("the server lists no type %q%s", kind, suggest(strings.ToLower(kind), names))
}

// Missing is the error for an object that does not exist, with a suggestion if a name is close.
func (v *View) Missing(ctx context.Context, t *owners.Type, namespace, name string) error {
	where := ""
	if t.Namespaced {
		where = " in namespace " + namespace
	}
	return fmt.Errorf("there is no %s %q%s%s", Kind(t), name, where, suggest(name, v.Names(ctx, t, namespace)))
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
