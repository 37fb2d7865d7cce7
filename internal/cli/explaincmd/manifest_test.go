package explaincmd

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	const a, b = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n", `{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "b"}}`
	for text, want := range map[string]string{
		"# ours\n---\n" + a + "---\n# the end\n":       "Secret/a ",
		"\ufeff" + strings.ReplaceAll(a, "\n", "\r\n"): "Secret/a ",
		a + "---\n" + b: "Secret/a Widget/b ",
		`{"apiVersion": "v1", "kind": "List", "items": [` + b + "]}": "Widget/b ",
		"# nothing\n":                          "holds no object",
		"metadata: {name: a}":                  "'Kind' is missing",
		a + "---\napiVersion: v1\nkind: Pod\n": "object 2: it has no name",
		a + "---\n\tkind: [":                   "error parsing",
	} {
		path := filepath.Join(t.TempDir(), "manifest.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		manifests, err := readManifests(path)
		got := ""
		for _, m := range manifests {
			got += m.Kind + "/" + m.Name + " "
		}
		if err == nil && got != want || err != nil && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %q and %v, want %q", text, got, err, want)
		}
	}
}
