//go:build linux

package cnirepair

import "errors"

// Mode is what is done about a miswired pod. It is a flag value.
type Mode string

// The modes.
const (
	Off    Mode = "off"
	Report Mode = "report"
	// Evict respects disruption budgets, and Delete does not.
	Evict  Mode = "evict"
	Delete Mode = "delete"
)

func (m *Mode) String() string { return string(*m) }

// Type names the value in help.
func (*Mode) Type() string { return "mode" }

// Set parses the flag.
func (m *Mode) Set(text string) error {
	switch mode := Mode(text); mode {
	case Off, Report, Evict, Delete:
		*m = mode
		return nil
	default:
		return errors.New("want off, report, evict or delete")
	}
}

func (m *Mode) acts() bool { return *m == Evict || *m == Delete }
