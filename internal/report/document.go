package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"unicode"
	"unicode/utf16"

	"sigs.k8s.io/yaml"
)

// header is the document without its lists, which are streamed item by item after it.
type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Node       string `json:"node,omitempty"`
}

func (r Report) header() header {
	return header{APIVersion: "swab.dev/v1alpha1", Kind: "Report", Node: r.Node}
}

func (r Report) writeJSON(out *bufio.Writer) error {
	head, err := json.MarshalIndent(r.header(), "", "  ")
	fmt.Fprintf(out, "%s", bytes.TrimSuffix(head, []byte("\n}")))
	err = errors.Join(err,
		writeJSONList(out, "findings", r.All()),
		writeJSONList(out, "totals", slices.Values(r.Totals())),
		writeJSONList(out, "unseen", slices.Values(r.Unseen)))
	fmt.Fprint(out, "\n}\n")
	return err
}

func writeJSONList[T any](out *bufio.Writer, key string, items iter.Seq[T]) error {
	fmt.Fprintf(out, ",\n  %q: [", key)
	separator, end := "\n    ", "]"
	for item := range items {
		encoded, err := json.Marshal(item)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s%s", separator, escapeUnprintable(encoded, jsonEscape))
		separator, end = ",\n    ", "\n  ]"
	}
	fmt.Fprint(out, end)
	return nil
}

func (r Report) writeYAML(out *bufio.Writer) error {
	head, err := yaml.Marshal(r.header())
	fmt.Fprintf(out, "%s", head)
	return errors.Join(err,
		writeYAMLList(out, "findings", r.All()),
		writeYAMLList(out, "totals", slices.Values(r.Totals())),
		writeYAMLList(out, "unseen", slices.Values(r.Unseen)))
}

func writeYAMLList[T any](out *bufio.Writer, key string, items iter.Seq[T]) error {
	fmt.Fprintf(out, "%s:", key)
	separator, end := "\n", " []\n"
	for item := range items {
		encoded, err := json.Marshal(item)
		if err != nil {
			return err
		}
		// JSON is YAML, and stays as it is where the YAML emitter would let a control character through.
		text := fmt.Appendf(nil, "- %s\n", escapeUnprintable(encoded, yamlEscape))
		if block, err := yaml.JSONToYAML(text); err == nil && !bytes.ContainsFunc(block, unprintable) {
			text = block
		}
		fmt.Fprintf(out, "%s%s", separator, text)
		separator, end = "", ""
	}
	fmt.Fprint(out, end)
	return nil
}

// unprintable is what encoding/json lets through but a terminal acts on, such as C1 controls and direction marks.
func unprintable(r rune) bool { return r > '~' && !unicode.IsPrint(r) }

func escapeUnprintable(encoded []byte, escape func(rune) string) []byte {
	if !bytes.ContainsFunc(encoded, unprintable) {
		return encoded
	}
	var escaped []byte
	for _, r := range string(encoded) {
		if unprintable(r) {
			escaped = append(escaped, escape(r)...)
		} else {
			escaped = append(escaped, string(r)...)
		}
	}
	return escaped
}

func yamlEscape(r rune) string { return fmt.Sprintf(`\U%08X`, r) }

func jsonEscape(r rune) string {
	if high, low := utf16.EncodeRune(r); high != unicode.ReplacementChar {
		return fmt.Sprintf(`\u%04x\u%04x`, high, low)
	}
	return fmt.Sprintf(`\u%04x`, r)
}
