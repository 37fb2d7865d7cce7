//go:build unix

package subprocess

import (
	"os/exec"
	"syscall"
)

func startInOwnGroup(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd.Start()
}
