package subprocess

import (
	"os/exec"
	"syscall"
)

// KillWithParent makes a command that someone else will start end with this process.
func KillWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
