//go:build !linux

package machine

import (
	"context"
	"errors"
	"os"
	"os/exec"
)

var errNotLinux = errors.New("nodes need Linux")

// Init does nothing: only Linux has these helpers.
func Init() {}

// Check says why this process cannot boot a machine.
func Check() error { return errNotLinux }

// Boot fails: it needs Linux.
func Boot(Spec) (*Machine, error) { return nil, errNotLinux }

// PowerOff fails: it needs Linux.
func (*Machine) PowerOff() error { return errNotLinux }

// Release does nothing: no machine ever ran here.
func Release(string) error { return nil }

// Command returns a command that fails: it needs Linux.
func (Spec) Command(context.Context, []string, []string) *exec.Cmd {
	return &exec.Cmd{Err: errNotLinux}
}

// Start fails: it needs Linux.
func (*Machine) Start(context.Context, []string, []string, *os.File) (Process, error) {
	return nil, errNotLinux
}
