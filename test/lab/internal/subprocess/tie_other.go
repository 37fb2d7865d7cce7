//go:build !linux

package subprocess

import "os/exec"

// Tie does nothing here: only Linux has a parent-death signal.
func Tie(*exec.Cmd) {}
