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
	"unicode"
	"unicode/utf16"

	"sigs.k8s.io/yaml"
)

// Format is a way to print a report.
type Format string

// The formats of a document.
const (
	JSON Format = "json"
	YAML Format = "yaml"
)

const apiVersion = "swab.dev/v1alpha1"

// Write prints the report as JSON or YAML.
func (r Report) Write(w io.Writer, format Format) error { return r.WriteWith(w, format) }

// WriteWith is Write with more lists and values.
func (r Report) WriteWith(w io.Writer, format Format, more ...List) error {
	return r.writeDocument(w, format, listOf("findings", r.All()), more...)
}

// header is the document without its lists, which are streamed item by item after it.
type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Node       string `json:"node,omitempty"`
	Outcome    string `json:"outcome,omitempty"`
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
func WriteDetailed[T any](w io.Writer, format Format, r Report, findings []T, more ...List) error {
	return r.writeDocument(w, format, listOf("findings", slices.Values(findings)), more...)
}

// A List writes itself into a document.
type List func(*bufio.Writer, Format) error

// ListOf makes a list to add to a document under key.
func ListOf[T any](key string, items []T) List { return listOf(key, slices.Values(items)) }

// ValueOf makes a single value to add to a document under key.
func ValueOf[T any](key string, value T) List {
	return func(out *bufio.Writer, format Format) error { return writeObject(out, format, key, value) }
}

func listOf[T any](key string, items iter.Seq[T]) List {
	return func(out *bufio.Writer, format Format) error {
		syntax := jsonList
		if format == YAML {
			syntax = yamlList
		}
		fmt.Fprintf(out, syntax.start, key)
		separator, end := syntax.beforeFirst, syntax.endEmpty
		for item := range items {
			encoded, err := json.Marshal(item)
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "%s%s", separator, syntax.item(encoded))
			separator, end = syntax.between, syntax.end
		}
		fmt.Fprint(out, end)
		return nil
	}
}

type listSyntax struct {
	start, beforeFirst, between, end, endEmpty string
	item                                       func(encoded []byte) []byte
}

var (
	jsonList = listSyntax{start: ",\n  %q: [", beforeFirst: "\n    ", between: ",\n    ", end: "\n  ]", endEmpty: "]", item: PrintableJSON}
	yamlList = listSyntax{start: "%s:", beforeFirst: "\n", endEmpty: " []\n", item: yamlItem}
)

func (r Report) writeDocument(w io.Writer, format Format, findings List, more ...List) error {
	head, end, err := header{APIVersion: apiVersion, Kind: "Report", Node: r.Node, Outcome: r.Outcome}.around(format)
	// The buffer keeps the first write error, so the lists need not check each write.
	out := bufio.NewWriterSize(w, 64<<10)
	fmt.Fprintf(out, "%s", head)
	for _, write := range append([]List{findings, listOf("totals", slices.Values(r.Totals())), listOf("unseen", slices.Values(r.Unseen))}, more...) {
		err = errors.Join(err, write(out, format))
	}
	if r.Detected != nil {
		err = errors.Join(err, writeObject(out, format, "detected", r.Detected))
	}
	fmt.Fprint(out, end)
	return errors.Join(err, out.Flush())
}

func writeObject[T any](out *bufio.Writer, format Format, key string, value T) error {
	encoded, err := json.Marshal(value)
	if format == YAML {
		fmt.Fprintf(out, "%s", yamlBlock(key+":", encoded))
	} else {
		fmt.Fprintf(out, ",\n  %q: %s", key, PrintableJSON(encoded))
	}
	return err
}

// PrintableJSON escapes what encoding/json lets through, but a terminal acts on.
func PrintableJSON(encoded []byte) []byte { return escapeUnprintable(encoded, jsonEscape) }

func yamlItem(encoded []byte) []byte { return yamlBlock("-", encoded) }

func yamlBlock(start string, encoded []byte) []byte {
	// JSON is YAML, and stays as it is where the YAML emitter would let a control character through.
	text := fmt.Appendf(nil, "%s %s\n", start, escapeUnprintable(encoded, yamlEscape))
	if block, err := yaml.JSONToYAML(text); err == nil && !bytes.ContainsFunc(block, unprintable) {
		return block
	}
	return text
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
