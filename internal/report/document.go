package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"sigs.k8s.io/yaml"
)

// header is the document without its lists, which are streamed item by item after it.
type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Node       string `json:"node,omitempty"`
}

// around gives the text that goes before the lists, and after them.
func (h header) around(format Format) (head []byte, end string, err error) {
	if format == YAML {
		head, err = yaml.Marshal(h)
		return head, "", err
	}
	head, err = json.MarshalIndent(h, "", "  ")
	return bytes.TrimSuffix(head, []byte("\n}")), "\n}\n", err
}

// WriteDetailed prints a report as JSON or YAML, with its findings replaced by values that embed them and add fields.
func WriteDetailed[T any](w io.Writer, format Format, r Report, findings []T) error {
	return r.writeDocument(w, format, listOf("findings", slices.Values(findings)))
}

// WriteExtended prints a report as JSON or YAML, with one more list under key.
func WriteExtended[T any](w io.Writer, format Format, r Report, key string, items []T) error {
	return r.writeDocument(w, format, listOf("findings", r.All()), listOf(key, slices.Values(items)))
}

// A list writes itself into a document.
type list func(*bufio.Writer, Format) error

func listOf[T any](key string, items iter.Seq[T]) list {
	return func(out *bufio.Writer, format Format) error {
		if format == YAML {
			return writeYAMLList(out, key, items)
		}
		return writeJSONList(out, key, items)
	}
}

func (r Report) writeDocument(w io.Writer, format Format, findings list, more ...list) error {
	head, end, err := header{APIVersion: "swab.dev/v1alpha1", Kind: "Report", Node: r.Node}.around(format)
	// The buffer keeps the first write error, so the lists need not check each write.
	out := bufio.NewWriterSize(w, 64<<10)
	fmt.Fprintf(out, "%s", head)
	for _, write := range append([]list{findings, listOf("totals", slices.Values(r.Totals())), listOf("unseen", slices.Values(r.Unseen))}, more...) {
		err = errors.Join(err, write(out, format))
	}
	fmt.Fprint(out, end)
	return errors.Join(err, out.Flush())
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
