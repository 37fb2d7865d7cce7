package yamlfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLimits(t *testing.T) {
	nested := "a0: &a0 [x, x]\n"
	for i := range 100 {
		nested += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	wide := func(aliases int) string {
		return "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a, ", aliases) + "]\n"
	}
	const expands = "aliases expand to more than the limit of 1 MiB"
	for name, c := range map[string]struct{ text, want string }{
		"a file at the limit":         {strings.Repeat("#", 1<<20), ""},
		"a few aliases":               {wide(5), ""},
		"a larger file":               {strings.Repeat("#", 1<<20+1), "larger than the limit of 1 MiB"},
		"nested aliases":              {nested, expands},
		"many aliases of a long text": {wide(20_000), expands},
		"the sum of two documents":    {wide(5) + "---\n" + wide(5), expands},
		"an alias inside its anchor":  {"a: &a [*a]", expands},
	} {
		path := filepath.Join(t.TempDir(), "file.yaml")
		if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		if text, err := Read(path, 1); c.want == "" && string(text) != c.text || c.want != "" && !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
