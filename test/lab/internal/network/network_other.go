//go:build !linux

package network

import (
	"errors"
	"os"
)

var errNotLinux = errors.New("network namespaces need Linux")

// Check says why this process cannot make an isolated network.
func Check() error { return errNotLinux }

// Isolate fails: it needs Linux.
func Isolate() (*Network, error) { return nil, errNotLinux }

// AddVeth fails: it needs Linux.
func (*Network) AddVeth(_, _ int) error { return errNotLinux }

// AddTap fails: it needs Linux.
func (*Network) AddTap(int) error { return errNotLinux }

// SetLink fails: it needs Linux.
func (*Network) SetLink(int, bool) error { return errNotLinux }

func inside(_ *os.File, do func() error) error { return do() }
