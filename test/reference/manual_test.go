package reference

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// read gives the content of the checkout's files whose names end so, by path.
func read(t *testing.T, suffix string, dirs ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, dir := range dirs {
		err := filepath.WalkDir(filepath.Join(Root(), dir), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, suffix) || strings.HasSuffix(path, "_test.go") {
				return err
			}
			content, err := os.ReadFile(path)
			files[path] = string(content)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func TestTheReasonsPageHasEveryCodeAndNoOther(t *testing.T) {
	declared := map[string]bool{}
	for _, source := range read(t, ".go", "internal", "gc") {
		for _, match := range regexp.MustCompile(`\bReason += "(\w+)"`).FindAllStringSubmatch(source, -1) {
			declared[match[1]] = true
		}
	}
	listed := map[string]bool{}
	page := read(t, "reasons.md", "docs")[filepath.Join(Root(), "docs", "reasons.md")]
	for _, firstCell := range regexp.MustCompile("(?m)^\\| `[^|]*").FindAllString(page, -1) {
		for _, code := range regexp.MustCompile(`\w+`).FindAllString(firstCell, -1) {
			if listed[code] = true; !declared[code] {
				t.Errorf("docs/reasons.md has %s, which nothing declares", code)
			}
		}
	}
	for code := range declared {
		if !listed[code] {
			t.Errorf("docs/reasons.md lacks %s", code)
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for page, text := range read(t, ".md", "docs", "README.md", "CONTRIBUTING.md", "SECURITY.md") {
		for _, link := range regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`).FindAllStringSubmatch(text, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			content, err := os.ReadFile(target)
			if err != nil || link[2] != "" && !hasHeading(string(content), link[2]) {
				t.Errorf("%s links to %s#%s, which is not there", filepath.Base(page), link[1], link[2])
			}
		}
	}
}

func hasHeading(page, anchor string) bool {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		if strings.ReplaceAll(words, " ", "-") == anchor {
			return true
		}
	}
	return false
}
