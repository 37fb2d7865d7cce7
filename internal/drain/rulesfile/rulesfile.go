// Package rulesfile reads the file that --rules names.
package rulesfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/swab-gc/swab/internal/drain/plan"
)

// With these limits, and since no value is nested, aliases cannot make a file expand beyond reason.
const (
	maxSize        = 1 << 20
	maxRules       = 1000
	maxEmptyDirs   = 100
	maxValueLength = 4096
)

// Read gives all the rules of a file, or an error that names the line of the first mistake.
func Read(path string) (plan.Rules, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return nil, err
	}
	rules, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return rules, nil
}

func errorAt(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", node.Line, fmt.Errorf(format, args...))
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func parse(text []byte) (rules plan.Rules, err error) {
	if len(text) > maxSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxSize>>20)
	}
	root, err := onlyDocument(text)
	if err != nil {
		return nil, err
	}
	if root.Kind != yaml.MappingNode || len(root.Content) == 0 {
		return nil, errorAt(root, `the file must begin with "rules:"`)
	}
	for i := 0; i < len(root.Content); i += 2 {
		if key := root.Content[i]; key.Value != "rules" || i > 0 {
			return nil, errorAt(key, `the file has the one key "rules", and cannot have %.40q here`, key.Value)
		}
	}
	list := root.Content[1]
	switch {
	case list.Kind != yaml.SequenceNode:
		return nil, errorAt(list, `"rules" must be a list, each of whose entries begins with "-"; write "rules: []" for none`)
	case len(list.Content) > maxRules:
		return nil, fmt.Errorf("it has more than the limit of %d rules", maxRules)
	}
	for _, entry := range list.Content {
		rule, err := parseRule(resolve(entry))
		if err != nil {
			return nil, err
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// onlyDocument lets empty documents pass, such as those around a stray "---".
func onlyDocument(text []byte) (root *yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New(`it is empty; write "rules: []" for no rules`)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("it is not valid YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
		case document.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, errorAt(document.Content[0], "a second document begins here; put all the rules in one list")
		default:
			root = document.Content[0]
		}
	}
}

// fields has a setter for each key of a rule but deleteEmptyDir, which is not always a single value.
var fields = map[string]func(r *plan.Rule, value string) error{
	"namespace": func(r *plan.Rule, value string) error {
		if r.Namespace = value; len(validation.IsDNS1123Label(value)) > 0 {
			return errors.New("that is not the name of one namespace; namespaceSelector can match several")
		}
		return nil
	},
	"namespaceSelector": func(r *plan.Rule, value string) (err error) {
		r.NamespaceSelector, err = labels.Parse(value)
		return err
	},
	"selector": func(r *plan.Rule, value string) (err error) {
		r.Selector, err = labels.Parse(value)
		return err
	},
	"ownerKind": func(r *plan.Rule, value string) error {
		switch r.OwnerKind = value; {
		case strings.EqualFold(value, "CronJob"):
			return errors.New("the pods of a CronJob belong to its Jobs, so write Job")
		case !kind.MatchString(value):
			return errors.New("want one kind without its group, such as StatefulSet")
		}
		return nil
	},
	"priority": func(r *plan.Rule, value string) error {
		priority, err := strconv.ParseInt(value, 10, 64)
		if r.Priority = &priority; err != nil {
			return errors.New("want a 64-bit integer")
		}
		return nil
	},
	"action": func(r *plan.Rule, value string) error {
		if r.Action = plan.Action(value); !slices.Contains([]plan.Action{plan.Evict, plan.Delete, plan.SurgeFirst, plan.Wait, plan.Skip}, r.Action) {
			return errors.New("want evict, delete, surge, wait or skip")
		}
		return nil
	},
	"timeout": func(r *plan.Rule, value string) (err error) {
		if _, err := strconv.ParseFloat(value, 64); err == nil {
			value += "s"
		}
		if r.Timeout, err = time.ParseDuration(value); err != nil || r.Timeout <= 0 {
			return errors.New("want a duration above 0, such as 90s or 2h")
		}
		return nil
	},
}

const emptyDirKey = "deleteEmptyDir"

var kind = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*$`)

func parseRule(entry *yaml.Node) (rule plan.Rule, err error) {
	if entry.Kind != yaml.MappingNode {
		return rule, errorAt(entry, "a rule has keys and values, as in {selector: app=debug, action: skip}")
	}
	var seen []string
	for pair := range slices.Chunk(entry.Content, 2) {
		if slices.Contains(seen, pair[0].Value) {
			return rule, errorAt(pair[0], "the rule has %s twice; does the next rule lack its \"-\"?", pair[0].Value)
		}
		if seen = append(seen, pair[0].Value); pair[0].Value == emptyDirKey {
			err = setEmptyDirs(&rule, resolve(pair[1]))
		} else {
			err = setField(&rule, pair[0], resolve(pair[1]))
		}
		if err != nil {
			return rule, err
		}
	}
	switch changesRemoval := rule.Priority != nil || slices.Contains(seen, emptyDirKey); {
	case rule.Timeout > 0 && rule.Action != plan.Wait:
		err = errorAt(entry, "timeout only goes with action: wait")
	case rule.Action == plan.Skip && changesRemoval:
		err = errorAt(entry, "a pod that is skipped stays, so its rule can have neither priority nor deleteEmptyDir")
	case rule.Action == "" && !changesRemoval:
		err = errorAt(entry, "the rule does nothing; give it a priority, an action or deleteEmptyDir")
	}
	return rule, err
}

func setField(rule *plan.Rule, key, value *yaml.Node) error {
	set, known := fields[key.Value]
	switch {
	case !known && strings.Contains(key.Value, "="):
		return errorAt(key, "%.40q is not a key of a rule; put a selector that has a comma in quotes", key.Value)
	case !known:
		return errorAt(key, "%.40q is not a key of a rule; the keys are %s and %s", key.Value, strings.Join(slices.Sorted(maps.Keys(fields)), ", "), emptyDirKey)
	case value.Kind != yaml.ScalarNode:
		return errorAt(value, "%s takes one value; a selector is written as for kubectl -l, such as app=web", key.Value)
	case value.Style&yaml.TaggedStyle != 0:
		return errorAt(value, "%s begins with \"!\", so it needs quotes", key.Value)
	// An empty selector would match every pod.
	case value.ShortTag() == "!!null" || strings.TrimSpace(value.Value) == "":
		return errorAt(key, "%s has no value", key.Value)
	case len(value.Value) > maxValueLength:
		return errorAt(value, "%s is longer than the limit of %d bytes", key.Value, maxValueLength)
	}
	if err := set(rule, strings.TrimSpace(value.Value)); err != nil {
		return errorAt(value, "%s is %.60q: %w", key.Value, value.Value, err)
	}
	return nil
}

func setEmptyDirs(rule *plan.Rule, value *yaml.Node) error {
	if value.ShortTag() == "!!bool" {
		return value.Decode(&rule.AllEmptyDirs)
	}
	if value.Kind != yaml.SequenceNode || len(value.Content) > maxEmptyDirs {
		return errorAt(value, "%s is true, false, or a list of up to %d volumes, such as [istio-envoy]", emptyDirKey, maxEmptyDirs)
	}
	for _, name := range value.Content {
		if name = resolve(name); len(name.Value) > validation.DNS1123LabelMaxLength || len(validation.IsDNS1123Label(name.Value)) > 0 {
			return errorAt(name, "%.60q in %s is not the name of a volume", name.Value, emptyDirKey)
		}
		rule.EmptyDirs = append(rule.EmptyDirs, name.Value)
	}
	return nil
}
