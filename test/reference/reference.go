// Package reference keeps the generated parts of the manual equal to the code. Tests compare; make generate rewrites.
package reference

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Root is the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Check compares text with what stands between a section's two marks in a page under docs.
func Check(t *testing.T, page, section, text string) {
	t.Helper()
	path := filepath.Join(Root(), "docs", page)
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	begin, end := "<!-- make generate: "+section+" -->\n", "<!-- end -->\n"
	before, rest, _ := strings.Cut(string(content), begin)
	old, after, found := strings.Cut(rest, end)
	switch {
	case !found:
		t.Fatalf("%s has no marks for the section %q", page, section)
	case os.Getenv("SWAB_GENERATE") == "true":
		if err := os.WriteFile(path, []byte(before+begin+text+end+after), 0o644); err != nil {
			t.Fatal(err)
		}
	case old != text:
		t.Errorf("%s is out of date; run make generate\n%s", page, cmp.Diff(old, text))
	}
}

// Row is a line of a Markdown table.
func Row(cells ...string) string {
	escape := strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`)
	for i := range cells {
		cells[i] = escape.Replace(cells[i])
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}
