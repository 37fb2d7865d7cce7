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
	if format == JSON || format == YAML {
		return r.writeDocument(w, format, listOf("findings", r.All()))
	}
	out := bufio.NewWriter(w)
	return errors.Join(r.writeTable(out), out.Flush())
}
