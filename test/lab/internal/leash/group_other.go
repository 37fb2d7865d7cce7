//go:build !unix

package leash

import (
	"errors"
	"os/exec"
)

func startInOwnGroup(*exec.Cmd) error { return errors.ErrUnsupported }
