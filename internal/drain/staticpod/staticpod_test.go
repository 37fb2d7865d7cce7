package staticpod

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const etcd = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: etcd\n  namespace: kube-system\nspec:\n  containers:\n  - name: other\n"

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func utf16(t *testing.T, order unicode.Endianness) string {
	t.Helper()
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(etcd, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestReadsManifestsAsPeopleSaveThem(t *testing.T) {
	const json = "{\n\t\"kind\": \"Pod\",\n\t\"metadata\": {\"name\": \"etcd\", \"namespace\": \"kube-system\", \"annotations\": {\"a\": \"\\/\"}}\n}"
	for name, content := range map[string]string{
		"plain":             etcd,
		"byte order mark":   "\ufeff" + etcd,
		"CRLF":              strings.ReplaceAll("---\n"+etcd+"---\n", "\n", "\r\n"),
		"CR":                strings.ReplaceAll(etcd, "\n", "\r"),
		"UTF-16 LE":         utf16(t, unicode.LittleEndian),
		"UTF-16 BE":         utf16(t, unicode.BigEndian),
		"Latin-1 comment":   "# caf\xe9\n" + etcd,
		"empty documents":   "# licence\n---\n" + etcd + "--- # end\n\n",
		"JSON":              json,
		"JSON after a mark": "\ufeff" + json,
	} {
		pods, problems := Read(write(t, t.TempDir(), "etcd", content))
		if fmt.Sprint(pods) != "[kube-system/etcd]" || problems != nil {
			t.Errorf("%s: %v, %v", name, pods, problems)
		}
	}
}

func TestABadFileSpoilsNoOther(t *testing.T) {
	for want, content := range map[string]string{
		"yaml: line 1":        "kind: [Pod",
		"defines no pod":      "",
		`kind is "ConfigMap"`: "kind: ConfigMap\nmetadata: {name: a}",
		"no metadata.name":    "kind: Pod\nname: a",
		"larger than":         etcd + strings.Repeat("#", maxSize),
	} {
		dir := t.TempDir()
		bad := write(t, dir, "a.yaml", content)
		write(t, dir, "b.yaml.bak", etcd+"---\nkind: Pod\nmetadata: {name: proxy}")
		write(t, dir, ".b.yaml.swp", "kind: Pod\nmetadata: {name: hidden}")
		if err := os.Mkdir(filepath.Join(dir, "old"), 0o700); err != nil {
			t.Fatal(err)
		}
		write(t, dir, "old/c.yaml", "kind: Pod\nmetadata: {name: nested}")
		pods, problems := Read(dir)
		if fmt.Sprint(pods) != "[kube-system/etcd default/proxy]" {
			t.Errorf("%s: read %v", want, pods)
		}
		if len(problems) != 1 || !strings.Contains(problems[0].Error(), want) || !strings.Contains(problems[0].Error(), bad) {
			t.Errorf("%s: the problems are %v", want, problems)
		}
	}
}

func TestAMissingPathIsAProblem(t *testing.T) {
	if pods, problems := Read(filepath.Join(t.TempDir(), "none")); pods != nil || len(problems) != 1 {
		t.Errorf("%v, %v", pods, problems)
	}
}
