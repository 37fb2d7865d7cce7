//go:build !linux

package subprocess

import "os/exec"

// KillWithParent does nothing here: only Linux has a parent-death signal.
func KillWithParent(*exec.Cmd) {}
