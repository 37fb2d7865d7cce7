//go:build !linux

package vm

import "errors"

func serve() error { return errors.New("a guest runs on Linux") }
