//go:build !unix

package subprocess

import (
	"errors"
	"os/exec"
)

func startInOwnGroup(*exec.Cmd) error { return errors.ErrUnsupported }
