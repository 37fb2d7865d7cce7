package report

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

// WriteExtended prints a report as JSON or YAML, with one more list under key.
func WriteExtended[T any](w io.Writer, format Format, r Report, key string, items []T) error {
	var document bytes.Buffer
	err, out := r.Write(&document, format), bufio.NewWriter(w)
	fmt.Fprintf(out, "%s", bytes.TrimSuffix(document.Bytes(), []byte("\n}\n")))
	if format == YAML {
		return errors.Join(err, writeYAMLList(out, key, slices.Values(items)), out.Flush())
	}
	err = errors.Join(err, writeJSONList(out, key, slices.Values(items)))
	fmt.Fprint(out, "\n}\n")
	return errors.Join(err, out.Flush())
}
