// Package ignorefile reads the file that swab scan's --ignore-file names.
package ignorefile

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/swab-gc/swab/internal/cluster/explain/scan"
	"github.com/swab-gc/swab/internal/kube/yamlfile"
	"github.com/swab-gc/swab/internal/report"
)

const maxMiB = 1

// Read gives all the entries of a file, or an error that names the line of the first mistake.
func Read(file string) (all []scan.Acceptance, err error) {
	text, err := yamlfile.Read(file, maxMiB)
	if err != nil {
		return nil, err
	}
	err = yamlfile.EachDocument(text, func(root *yaml.Node) (err error) {
		all, err = appendEntries(all, root)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return all, nil
}

func appendEntries(all []scan.Acceptance, root *yaml.Node) ([]scan.Acceptance, error) {
	if root.Kind != yaml.MappingNode || len(root.Content) != 2 || root.Content[0].Value != "ignore" {
		return nil, yamlfile.ErrorAt(root, `the file must have the one key "ignore"`)
	}
	list := root.Content[1]
	if list.Kind != yaml.SequenceNode && list.ShortTag() != "!!null" {
		return nil, yamlfile.ErrorAt(list, `"ignore" must be a list, each of whose entries begins with "-"`)
	}
	for _, entry := range list.Content {
		a, err := parseEntry(yamlfile.Resolve(entry))
		if err != nil {
			return nil, err
		}
		all = append(all, a)
	}
	return all, nil
}

func parseEntry(entry *yaml.Node) (a scan.Acceptance, err error) {
	if entry.Kind != yaml.MappingNode {
		return a, yamlfile.ErrorAt(entry, "an entry has keys and values, as in {reason: FinishedPods, name: ci, because: we read their logs}")
	}
	var seen []string
	for pair := range slices.Chunk(entry.Content, 2) {
		key, value := pair[0], yamlfile.Resolve(pair[1])
		switch {
		case slices.Contains(seen, key.Value):
			err = errors.New(`the entry has it twice; does the next entry lack its "-"?`)
		// An empty name would accept every finding of the reason.
		case value.Kind != yaml.ScalarNode || value.ShortTag() == "!!null" || strings.TrimSpace(value.Value) == "":
			err = errors.New("it needs one value; put a text that has a comma in quotes")
		default:
			err = set(&a, key.Value, strings.TrimSpace(value.Value))
		}
		if seen = append(seen, key.Value); err != nil {
			return a, yamlfile.ErrorAt(key, "%.40s: %w", key.Value, err)
		}
	}
	if a.Reason == "" || a.Because == "" {
		return a, yamlfile.ErrorAt(entry, `an entry needs the "reason" of the finding, and a "because" that says why it is accepted`)
	}
	return a, nil
}

func set(a *scan.Acceptance, key, value string) (err error) {
	switch key {
	case "reason":
		a.Reason = report.Reason(value)
		return scan.CheckReason(a.Reason)
	case "kind":
		a.Kind = value
	case "name":
		a.Name = value
		_, err = path.Match(value, "")
	case "because":
		a.Because = value
	case "expires":
		if a.Expires, err = time.Parse(time.DateOnly, value); err != nil {
			return fmt.Errorf("%.40q is not a date such as 2030-01-31", value)
		}
	default:
		return errors.New("an entry has no such key; the keys are reason, kind, name, because and expires")
	}
	return err
}
