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

	"github.com/swab-gc/swab/internal/owners"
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

func suggest(typed string, names []string) string {
	best, limit := "", min(2, len(typed)/3)+1
	for _, name := range names {
		if d := distance(typed, name); d < limit {
			best, limit = name, d
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

// distance counts the insertions, deletions, changes and swaps that turn a into b.
func distance(a, b string) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for i := range len(a) + 1 {
		older, last, row = last, row, older
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = last[j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				row[j] = 1 + min(last[j], row[j-1], older[j-2])
			default:
				row[j] = 1 + min(last[j], row[j-1], last[j-1])
			}
		}
	}
	return row[len(b)]
}
