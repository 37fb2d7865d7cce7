package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"sigs.k8s.io/yaml"
)

// WriteDetailed prints a report as JSON or YAML, with its findings replaced by values that embed them and add fields.
func WriteDetailed[T any](w io.Writer, format Format, r Report, findings []T) error {
	out := bufio.NewWriter(w)
	detailed, totals, unseen := slices.Values(findings), slices.Values(r.Totals()), slices.Values(r.Unseen)
	if format == YAML {
		head, err := yaml.Marshal(r.header())
		fmt.Fprintf(out, "%s", head)
		return errors.Join(err, writeYAMLList(out, "findings", detailed), writeYAMLList(out, "totals", totals), writeYAMLList(out, "unseen", unseen), out.Flush())
	}
	head, err := json.MarshalIndent(r.header(), "", "  ")
	fmt.Fprintf(out, "%s", bytes.TrimSuffix(head, []byte("\n}")))
	err = errors.Join(err, writeJSONList(out, "findings", detailed), writeJSONList(out, "totals", totals), writeJSONList(out, "unseen", unseen))
	fmt.Fprint(out, "\n}\n")
	return errors.Join(err, out.Flush())
}
