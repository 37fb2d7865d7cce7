// Package rulesfile reads the file that --rules names.
package rulesfile

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube/yamlfile"
)

const (
	maxMiB         = 1
	maxRules       = 1000
	maxEmptyDirs   = 100
	maxValueLength = 4096
)

// Read gives all the rules of a file, or an error that names the line of the first mistake.
func Read(path string) (plan.Rules, error) {
	text, err := yamlfile.Read(path, maxMiB)
	if err != nil {
		return nil, err
	}
	rules, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return rules, nil
}

// parse joins the lists of all documents.
func parse(text []byte) (rules plan.Rules, err error) {
	empty := true
	err = yamlfile.EachDocument(text, func(root *yaml.Node) (err error) {
		empty = false
		rules, err = appendRules(rules, root)
		return err
	})
	if err == nil && empty {
		err = errors.New(`it is empty; write "rules: []" for no rules`)
	}
	return rules, err
}

func appendRules(rules plan.Rules, root *yaml.Node) (plan.Rules, error) {
	if root.Kind != yaml.MappingNode || len(root.Content) == 0 {
		return nil, yamlfile.ErrorAt(root, `the file must begin with "rules:"`)
	}
	for i := 0; i < len(root.Content); i += 2 {
		if key := root.Content[i]; key.Value != "rules" || i > 0 {
			return nil, yamlfile.ErrorAt(key, `the file has the one key "rules", and cannot have %.40q here`, key.Value)
		}
	}
	list := root.Content[1]
	switch {
	case list.Kind != yaml.SequenceNode:
		return nil, yamlfile.ErrorAt(list, `"rules" must be a list, each of whose entries begins with "-"; write "rules: []" for none`)
	case len(rules)+len(list.Content) > maxRules:
		return nil, fmt.Errorf("it has more than the limit of %d rules", maxRules)
	}
	for _, entry := range list.Content {
		rule, err := parseRule(yamlfile.Resolve(entry))
		if err != nil {
			return nil, err
		}
		rules = append(rules, rule)
	}
	return rules, nil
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
		return rule, yamlfile.ErrorAt(entry, "a rule has keys and values, as in {selector: app=debug, action: skip}")
	}
	var seen []string
	for pair := range slices.Chunk(entry.Content, 2) {
		if slices.Contains(seen, pair[0].Value) {
			return rule, yamlfile.ErrorAt(pair[0], "the rule has %s twice; does the next rule lack its \"-\"?", pair[0].Value)
		}
		if seen = append(seen, pair[0].Value); pair[0].Value == emptyDirKey {
			err = setEmptyDirs(&rule, yamlfile.Resolve(pair[1]))
		} else {
			err = setField(&rule, pair[0], yamlfile.Resolve(pair[1]))
		}
		if err != nil {
			return rule, err
		}
	}
	switch changesRemoval := rule.Priority != nil || slices.Contains(seen, emptyDirKey); {
	case rule.Timeout > 0 && rule.Action != plan.Wait:
		err = yamlfile.ErrorAt(entry, "timeout only goes with action: wait")
	case rule.Action == plan.Skip && changesRemoval:
		err = yamlfile.ErrorAt(entry, "a pod that is skipped stays, so its rule can have neither priority nor deleteEmptyDir")
	case rule.Action == "" && !changesRemoval:
		err = yamlfile.ErrorAt(entry, "the rule does nothing; give it a priority, an action or deleteEmptyDir")
	}
	return rule, err
}

func setField(rule *plan.Rule, key, value *yaml.Node) error {
	set, known := fields[key.Value]
	switch {
	case !known && strings.Contains(key.Value, "="):
		return yamlfile.ErrorAt(key, "%.40q is not a key of a rule; put a selector that has a comma in quotes", key.Value)
	case !known:
		return yamlfile.ErrorAt(key, "%.40q is not a key of a rule; the keys are %s and %s", key.Value, strings.Join(slices.Sorted(maps.Keys(fields)), ", "), emptyDirKey)
	case value.Kind != yaml.ScalarNode:
		return yamlfile.ErrorAt(value, "%s takes one value; a selector is written as for kubectl -l, such as app=web", key.Value)
	case value.Style&yaml.TaggedStyle != 0:
		return yamlfile.ErrorAt(value, "%s begins with \"!\", so it needs quotes", key.Value)
	// An empty selector would match every pod.
	case value.ShortTag() == "!!null" || strings.TrimSpace(value.Value) == "":
		return yamlfile.ErrorAt(key, "%s has no value", key.Value)
	case len(value.Value) > maxValueLength:
		return yamlfile.ErrorAt(value, "%s is longer than the limit of %d bytes", key.Value, maxValueLength)
	}
	if err := set(rule, strings.TrimSpace(value.Value)); err != nil {
		return yamlfile.ErrorAt(value, "%s is %.60q: %w", key.Value, value.Value, err)
	}
	return nil
}

func setEmptyDirs(rule *plan.Rule, value *yaml.Node) error {
	if value.ShortTag() == "!!bool" {
		return value.Decode(&rule.AllEmptyDirs)
	}
	if value.Kind != yaml.SequenceNode || len(value.Content) > maxEmptyDirs {
		return yamlfile.ErrorAt(value, "%s is true, false, or a list of up to %d volumes, such as [istio-envoy]", emptyDirKey, maxEmptyDirs)
	}
	for _, name := range value.Content {
		if name = yamlfile.Resolve(name); len(name.Value) > validation.DNS1123LabelMaxLength || len(validation.IsDNS1123Label(name.Value)) > 0 {
			return yamlfile.ErrorAt(name, "%.60q in %s is not the name of a volume", name.Value, emptyDirKey)
		}
		rule.EmptyDirs = append(rule.EmptyDirs, name.Value)
	}
	return nil
}
