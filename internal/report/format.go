package report

import (
	"bufio"
	"errors"
	"io"
)

// Format is a way to print a report. It is a command-line flag value.
type Format string

// The formats.
const (
	Table Format = "table"
	JSON  Format = "json"
	YAML  Format = "yaml"
)

func (f *Format) String() string { return string(*f) }

// Type names the flag's value in help.
func (*Format) Type() string { return "format" }

// Set accepts the name of a format.
func (f *Format) Set(name string) error {
	switch format := Format(name); format {
	case Table, JSON, YAML:
		*f = format
		return nil
	default:
		return errors.New("want table, json or yaml")
	}
}

// Write prints the report.
func (r Report) Write(w io.Writer, format Format) error {
	// The buffer keeps the first write error, so the renderers need not check each write.
	out := bufio.NewWriterSize(w, 64<<10)
	var err error
	switch format {
	case JSON:
		err = r.writeJSON(out)
	case YAML:
		err = r.writeYAML(out)
	default:
		err = r.writeTable(out)
	}
	return errors.Join(err, out.Flush())
}
