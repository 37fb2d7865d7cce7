package sweep

import (
	"slices"
	"strings"
	"testing"
)

type optInThing struct{ foreign }

func (optInThing) optIn() {}

func TestWhatMayBeRemoved(t *testing.T) {
	defer func(all []kind) { kinds = all }(kinds)
	kinds = []kind{{name: "old"}, {name: "new", optIn: true}, {name: "seen", reportOnly: true}}
	for _, test := range []struct{ remove, only, want string }{
		{"", "", "old"},
		{"", "old new seen", "old new"},
		{"old", "new", "old old's new part"},
		{"new", "", "new"},
		{"all", "seen", "old new old's new part"},
		{"seen", "", `--remove cannot take "seen": swab only reports that kind, and never removes it`},
		{"all odd", "", `unknown kind "odd" in --remove; it takes old, new, or all`},
	} {
		var got []string
		r, err := NewRemovable(strings.Fields(test.remove), strings.Fields(test.only))
		if err != nil {
			got = []string{err.Error()}
		} else {
			got = slices.DeleteFunc(Kinds(), func(name string) bool { return !r.allows(kinds[slices.Index(Kinds(), name)], foreign{}) })
			if r.allows(kinds[0], optInThing{}) {
				got = append(got, "old's new part")
			}
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("--remove %q --only %q: got %q, want %q", test.remove, test.only, got, test.want)
		}
	}
}
