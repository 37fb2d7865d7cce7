package scan

import (
	"context"
	"maps"
	"slices"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
)

// missingNamespaces finds the objects that have outlived their namespace.
func (s *scanner) missingNamespaces(ctx context.Context) {
	exists, contents := map[string]bool{"": true}, map[string][]*owners.Object{}
	for o := range s.Graph.Objects() {
		if o.Type.GroupResource() == view.Namespaces {
			exists[o.Name] = true
		}
	}
	for o := range s.Graph.Objects() {
		if !exists[o.Namespace] && s.wanted(o.UID) {
			contents[o.Namespace] = append(contents[o.Namespace], o)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		// Whoever may not read a namespace can still scan what is in it.
		if namespace, err := s.Get(ctx, s.Type(view.Namespaces), "", name); namespace != nil || err != nil {
			continue
		}
		// A namespace that has gone in the usual way since the list has taken its objects with it.
		s.Refresh(ctx, contents[name]...)
		for _, o := range view.Sorted(contents[name]) {
			if s.Graph.Get(o.UID) != nil {
				s.add(s.MissingNamespace(name), view.NameFrom("", o))
			}
		}
	}
}
