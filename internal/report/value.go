package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"sigs.k8s.io/yaml"
)

// WriteValue prints a document that is not a Report as JSON or YAML, with the same care for a terminal.
func WriteValue(w io.Writer, format Format, value any) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	text := fmt.Appendf(nil, "%s\n", PrintableJSON(encoded))
	if format == YAML {
		// As in yamlItem, it stays JSON where the YAML emitter would let a control character through.
		text = fmt.Appendf(nil, "%s\n", escapeUnprintable(encoded, yamlEscape))
		if block, err := yaml.JSONToYAML(text); err == nil && !bytes.ContainsFunc(block, unprintable) {
			text = block
		}
	}
	_, err = w.Write(text)
	return err
}
