//go:build !unix

package flock

import (
	"errors"
	"os"
)

func try(*os.File) error { return errors.ErrUnsupported }

func owned(os.FileInfo) bool { return true }
