//go:build linux

package agent

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// Mode says whether the agent changes anything. It is a flag value.
type Mode string

// The modes.
const (
	Report Mode = "report"
	Remove Mode = "remove"
)

// modeLabel on a Node overrides the flag, so that a canary or a pause needs no rollout.
const modeLabel = "swab.dev/mode"

func (m *Mode) String() string { return string(*m) }

// Type names the value in help.
func (*Mode) Type() string { return "mode" }

// Set parses the flag.
func (m *Mode) Set(text string) error {
	if mode := Mode(text); mode != Report && mode != Remove {
		return errors.New("want report or remove")
	}
	*m = Mode(text)
	return nil
}

// modeOn gives a node's mode. Whoever mistypes the label most likely wanted a pause, and gets one.
func modeOn(node *corev1.Node, flag Mode) (Mode, error) {
	label, labelled := node.Labels[modeLabel]
	if !labelled {
		return flag, nil
	}
	if err := flag.Set(label); err != nil {
		return Report, fmt.Errorf("the node's label %s is %q: %w", modeLabel, label, err)
	}
	return flag, nil
}
