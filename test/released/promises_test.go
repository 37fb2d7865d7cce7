//go:build linux

// Package released holds today's swab to what the released commit promised. The files in testdata come from
// that commit: make test-released checks them, and with SWAB_GENERATE=true writes them.
package released

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/swab-gc/swab/internal/cli"
	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/reference"
)

func TestMain(m *testing.M) { fixture.Main(m.Run) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(content)
}

var (
	commandInHelp = regexp.MustCompile(`(?m)^  ([a-z]+) +[A-Z]`)
	flagInHelp    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S+)?  +.*?(?:\(default ([^:)][^)]*)\))?$`)
	reasonCell    = regexp.MustCompile("(?m)^\\| `[^|]*")
	metricRow     = regexp.MustCompile("(?m)^\\| `(swab_\\w+)` \\| (\\w+) \\| ([^|]*) \\|")
)

// promises lists the flags of a build, and the reasons, metrics and chart values of its source. Each
// release has tests that hold those two pages of its manual to its code.
func promises(t *testing.T, root string, help func(args []string) string) []string {
	lines := flags(help, nil)
	for _, cell := range reasonCell.FindAllString(read(t, root, "docs/reasons.md"), -1) {
		for _, reason := range regexp.MustCompile(`\w+`).FindAllString(cell, -1) {
			lines = append(lines, "reason "+reason)
		}
	}
	for _, row := range metricRow.FindAllStringSubmatch(read(t, root, "docs/metrics.md"), -1) {
		lines = append(lines, strings.TrimSpace(fmt.Sprint("metric ", row[1], " ", row[2], " ", strings.ReplaceAll(row[3], "`", ""))))
	}
	var values schema
	must(t, json.Unmarshal([]byte(read(t, root, "deploy/chart/values.schema.json")), &values))
	return slices.Compact(slices.Sorted(slices.Values(append(lines, values.paths("value ")...))))
}

func flags(help func([]string) string, command []string) (lines []string) {
	text, name := help(append(slices.Clone(command), "--help")), strings.Join(append([]string{"command swab"}, command...), " ")
	for _, flag := range flagInHelp.FindAllStringSubmatch(text, -1) {
		line := name + " " + flag[2]
		if flag[1] != "" {
			line += " " + flag[1]
		}
		if flag[3] != "" {
			line += " VALUE"
		}
		// That default is in the user's home.
		if flag[4] != "" && flag[2] != "--cache-dir" {
			line += " default " + strings.Trim(flag[4], `"`)
		}
		lines = append(lines, line)
	}
	_, commands, _ := strings.Cut(text, "Available Commands:")
	for _, child := range commandInHelp.FindAllStringSubmatch(commands, -1) {
		lines = append(lines, flags(help, append(slices.Clone(command), child[1]))...)
	}
	return lines
}

type schema struct {
	Properties map[string]schema
	Enum       []json.RawMessage
}

func (s schema) paths(prefix string) (lines []string) {
	for name, value := range s.Properties {
		lines = append(append(lines, prefix+name), value.paths(prefix+name+".")...)
		for _, choice := range value.Enum {
			lines = append(lines, prefix+name+"="+string(choice))
		}
	}
	return lines
}

func TestEveryReleasedFlagReasonMetricAndValueIsStillThere(t *testing.T) {
	today := promises(t, reference.Root(), func(args []string) string {
		var out strings.Builder
		cli.Run(t.Context(), args, cli.Streams{Out: &out, Err: &out})
		return out.String()
	})
	for line := range strings.Lines(read(t, "testdata/promises.txt")) {
		if line = strings.TrimSpace(line); !slices.Contains(today, line) {
			t.Errorf("%s is gone, or has changed", line)
		}
	}
}

// fields lists the path and the type of everything in a JSON document.
func fields(t *testing.T, document string) []string {
	t.Helper()
	found := map[string]bool{}
	var walk func(path string, value json.RawMessage)
	walk = func(path string, value json.RawMessage) {
		var object map[string]json.RawMessage
		var list []json.RawMessage
		kind := map[byte]string{'{': "object", '[': "list", '"': "string", 't': "bool", 'f': "bool", 'n': "null"}[value[0]]
		switch kind {
		case "object":
			must(t, json.Unmarshal(value, &object))
		case "list":
			must(t, json.Unmarshal(value, &list))
		}
		found[path+" "+kind] = true
		for key, child := range object {
			walk(path+"."+key, child)
		}
		for _, child := range list {
			walk(path+"[]", child)
		}
	}
	var whole json.RawMessage
	must(t, json.Unmarshal([]byte(document), &whole))
	walk("", whole)
	return slices.Sorted(maps.Keys(found))
}

func expectFields(t *testing.T, name, released, today string) {
	t.Helper()
	kept := fields(t, today)
	if lost := slices.DeleteFunc(fields(t, released), func(field string) bool { return slices.Contains(kept, field) }); len(lost) > 0 {
		t.Errorf("%s has lost %q:\n%s\n%s", name, lost, released, today)
	}
}
