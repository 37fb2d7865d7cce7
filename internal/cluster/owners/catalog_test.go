package owners_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

var errDown = errors.New("down")

func api(text string) schema.GroupVersion {
	return schema.FromAPIVersionAndKind(text, "").GroupVersion()
}

// serving is the discovery of APIs that each serve widgets. A group's first version is its preferred one.
func serving(apis ...string) (d owners.Discovery) {
	for _, text := range apis {
		version := metav1.GroupVersionForDiscovery{Version: api(text).Version}
		if len(d.Groups) == 0 || d.Groups[len(d.Groups)-1].Name != api(text).Group {
			d.Groups = append(d.Groups, &metav1.APIGroup{Name: api(text).Group, PreferredVersion: version})
		}
		group := d.Groups[len(d.Groups)-1]
		group.Versions = append(group.Versions, version)
		d.Resources = append(d.Resources, &metav1.APIResourceList{GroupVersion: text, APIResources: []metav1.APIResource{
			{Name: "widgets", Kind: "Widget", Namespaced: true, Verbs: []string{"watch", "list", "delete"}}, {Name: "widgets/status", Kind: "Widget"},
		}})
	}
	return d
}

func failing(d owners.Discovery, text string) owners.Discovery {
	d.Failed = map[schema.GroupVersion]error{api(text): errDown}
	return d
}

func catalogOf(d owners.Discovery) *owners.Catalog { return owners.NewCatalogBuilder(d, nil).Catalog() }

func describe(c *owners.Catalog) string {
	var words []string
	for _, t := range c.Types {
		words = append(words, fmt.Sprintf("%s at %s of %s", t, t.Version, t.Versions))
	}
	for failed := range c.Failed {
		words = append(words, failed.String()+" failed")
	}
	return strings.Join(words, ", ")
}

func TestCatalogFromDiscovery(t *testing.T) {
	for name, c := range map[string]struct {
		before, now owners.Discovery
		want        string
		shrinks     bool
	}{
		"reads the preferred version, and no subresource": {now: serving("a/v2", "a/v1"), want: "widgets.a at v2 of [v2 v1]"},
		"does not drop the types of an API that fails":    {serving("a/v1"), failing(serving(), "a/v1"), "widgets.a at v1 of [v1], a/v1 failed", false},
		"reads a version that works":                      {serving("a/v2", "a/v1"), failing(serving("a/v2", "a/v1"), "a/v2"), "widgets.a at v1 of [v1 v2], a/v2 failed", false},
		"an APIService that is not listed has failed":     {now: owners.Discovery{APIServices: []string{"v1.a.io"}}, want: "a.io/v1 failed"},
		"a type that has gone needs proof":                {serving("a/v1"), serving(), "", true},
		"a failed API that has gone needs proof":          {failing(serving(), "a/v1"), serving(), "", true},
	} {
		b := owners.NewCatalogBuilder(c.now, catalogOf(c.before))
		if shrinks, got := b.Shrinks(), describe(b.Catalog()); got != c.want || shrinks != c.shrinks {
			t.Errorf("%s: got %q, and Shrinks is %t", name, got, shrinks)
		}
	}
}

func TestOnlyATypeThatIsUnchangedKeepsItsPointer(t *testing.T) {
	before := catalogOf(serving("a/v1", "b/v1"))
	now := owners.NewCatalogBuilder(serving("a/v1", "b/v1", "b/v2"), before).Catalog()
	if now.Types[0] != before.Types[0] || now.Types[1] == before.Types[1] {
		t.Errorf("got %p and %p after %p and %p", now.Types[0], now.Types[1], before.Types[0], before.Types[1])
	}
}

func TestCatalogFromADefinition(t *testing.T) {
	const all = "widgets.a at v1 of [v1 v1beta1]"
	for condition, want := range map[string]string{"Established": all, "NamesAccepted": all, "Terminating": ""} {
		var crd owners.Definition
		if err := json.Unmarshal(fmt.Appendf(nil, `{"status": {"conditions": [{"type": %q, "status": "True"}]},
			"spec": {"versions": [{"name": "v1beta1", "served": true}, {"name": "v1", "served": true}, {"name": "v2"}]}}`, condition), &crd); err != nil {
			t.Fatal(err)
		}
		b := owners.NewCatalogBuilder(serving(), nil)
		b.AddDefinition(schema.ParseGroupResource("widgets.a"), crd)
		if got := describe(b.Catalog()); got != want {
			t.Errorf("%s: got %q, want %q", condition, got, want)
		}
	}
}

func TestWhenACatalogMayMissADependent(t *testing.T) {
	const definitions = "customresourcedefinitions.apiextensions.k8s.io"
	mayNotList := func(b *owners.CatalogBuilder) { b.ListFailed(owners.Definitions, errDown) }
	for name, c := range map[string]struct {
		before, now   owners.Discovery
		then          func(*owners.CatalogBuilder)
		ignored, want string
	}{
		"all is well":                          {now: serving("a/v1")},
		"an API that never answered":           {now: failing(serving(), "a/v1"), want: "*.a"},
		"an API that had collectable types":    {before: serving("a/v1"), now: failing(serving(), "a/v1"), want: "*.a"},
		"not if its group is ignored":          {now: failing(serving(), "a/v1"), ignored: "*.a"},
		"not if all its types are ignored":     {before: serving("a/v1"), now: failing(serving(), "a/v1"), ignored: "widgets.a"},
		"not for metrics":                      {now: failing(serving(), "metrics.k8s.io/v1beta1")},
		"CRDs that cannot be listed":           {now: serving("apiextensions.k8s.io/v1"), then: mayNotList, want: definitions},
		"not if CRDs are ignored":              {now: serving("apiextensions.k8s.io/v1"), then: mayNotList, ignored: definitions},
		"not if the server has no CRDs at all": {then: mayNotList},
		"a CRD that cannot be read":            {then: func(b *owners.CatalogBuilder) { b.DefinitionFailed(schema.ParseGroupResource("widgets.a"), errDown) }, want: "*.a"},
	} {
		b := owners.NewCatalogBuilder(c.now, catalogOf(c.before))
		if c.then != nil {
			c.then(b)
		}
		unseen := b.Catalog().Incomplete(owners.Ignored{schema.ParseGroupResource(c.ignored)})
		if unseen == nil && c.want != "" || unseen != nil && (unseen.Resource.String() != c.want || !errors.Is(unseen, errDown)) {
			t.Errorf("%s: got %v, want %q", name, unseen, c.want)
		}
	}
}

func typeNamed(name string, verbs ...string) *owners.Type {
	return &owners.Type{GroupVersionResource: schema.ParseGroupResource(name).WithVersion("v1"), Namespaced: true, Verbs: verbs}
}

func TestWhichTypesAreChanged(t *testing.T) {
	all, ignored := []string{"list", "watch", "delete"}, owners.Ignored{{Resource: "secrets"}, {Group: "b", Resource: "*"}}
	nodes := typeNamed("nodes", all...)
	nodes.Namespaced = false
	for _, c := range []struct {
		*owners.Type
		collected, emptied bool
	}{
		{typeNamed("pods", all...), true, true},
		{nodes, true, false},
		{typeNamed("secrets", all...), false, false},
		{typeNamed("widgets.b", all...), false, false},
		{typeNamed("events", all...), false, true},
		{typeNamed("events.events.k8s.io", all...), false, false},
		{typeNamed("events.a", all...), true, true},
		{typeNamed("unwatchable.a", "list", "delete"), false, true},
		{typeNamed("readonly.a", "list", "watch"), false, false},
	} {
		if collected, emptied := ignored.Collects(c.Type), ignored.Empties(c.Type); collected != c.collected || emptied != c.emptied {
			t.Errorf("%s: Collects is %t, and Empties is %t", c.Type, collected, emptied)
		}
	}
}

func TestWhereAnOwnerIsLookedFor(t *testing.T) {
	for name, c := range map[string]struct {
		discovery      owners.Discovery
		api, namespace string
		// uids are those of the object with the owner's name, by group. "!" is an error.
		uids map[string]types.UID
		want string
	}{
		"in its API":                                  {serving("a/v1"), "a/v1", "shop", map[string]types.UID{"a": "1"}, "owner in a"},
		"not elsewhere if its API is served":          {serving("a/v1", "b/v1"), "a/v1", "shop", map[string]types.UID{"b": "1"}, "absent"},
		"a namesake is not the owner":                 {serving("a/v1"), "a/v1", "shop", map[string]types.UID{"a": "2"}, "namesake"},
		"in another version of its group":             {serving("a/v2"), "a/v1", "shop", map[string]types.UID{"a": "1"}, "owner in a"},
		"not in other groups if its own has the kind": {serving("a/v2", "b/v1"), "a/v1", "shop", map[string]types.UID{"b": "1"}, "absent"},
		"in every other group":                        {serving("b/v1", "c/v1"), "a/v1", "shop", map[string]types.UID{"b": "!", "c": "1"}, "owner in c"},
		"a failed read is not absence":                {serving("b/v1", "c/v1"), "a/v1", "shop", map[string]types.UID{"b": "!"}, "unknown"},
		"failed discovery is not absence":             {failing(serving("b/v1"), "a/v2"), "a/v1", "shop", nil, "unknown"},
		"not in a namespace that it cannot have":      {serving("a/v2"), "a/v1", "", map[string]types.UID{"a": "!"}, "absent"},
	} {
		address := owners.Address{Kind: api(c.api).WithKind("Widget"), Namespace: c.namespace, Name: "web", UID: "1"}
		read := catalogOf(c.discovery).Find(address, func(in *owners.Type) (*metav1.ObjectMeta, error) {
			switch uid := c.uids[in.Group]; uid {
			case "":
				return nil, nil
			case "!":
				return nil, errDown
			default:
				return &metav1.ObjectMeta{UID: uid}, nil
			}
		})
		got := "absent"
		switch {
		case read.Owner != nil:
			got = "owner in " + read.Owner.Type.Group
		case errors.Is(read.Err, errDown):
			got = "unknown"
		case read.Namesake != nil:
			got = "namesake"
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
