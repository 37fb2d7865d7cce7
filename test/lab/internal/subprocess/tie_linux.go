package subprocess

import (
	"os/exec"
	"syscall"
)

// Tie makes a command that someone else will start end with this process.
func Tie(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
