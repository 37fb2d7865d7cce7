package owners

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Read is the outcome of looking for an owner live. The zero value says that it does not exist.
type Read struct {
	// Owner has the UID that was looked for.
	Owner *Object
	// Namesake has the name, and another UID.
	Namesake *Object
	Err      error
}

// Find looks for an owner live. If its API is not served, it looks at the same kind in the versions and groups that are.
func (r *Reader) Find(ctx context.Context, catalog *Catalog, a Address) Read {
	candidates := []*Type{catalog.Serving(a.Kind)}
	if candidates[0] == nil {
		for api, err := range catalog.Failed {
			if api.Group == a.Kind.Group {
				return Read{Err: &Unseen{Resource: schema.GroupResource{Group: api.Group, Resource: "*"}, Err: fmt.Errorf("discovery failed: %w", err)}}
			}
		}
		candidates = catalog.successors(a.Kind)
	}
	var read Read
	for _, t := range candidates {
		if t.Namespaced && a.Namespace == "" {
			continue
		}
		switch meta, err := r.Get(ctx, t, a.Namespace, a.Name); {
		case err != nil:
			read.Err = &Unseen{Resource: t.GroupResource(), Err: err}
		case meta == nil:
		case meta.UID == a.UID:
			return Read{Owner: ObjectOf(t, meta)}
		default:
			read.Namesake = ObjectOf(t, meta)
		}
	}
	return read
}
