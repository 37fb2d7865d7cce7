//go:build !linux

package network

import (
	"errors"
	"os"
)

var errNotLinux = errors.New("network namespaces need Linux")

// Check says why this process cannot make an isolated hub.
func Check() error { return errNotLinux }

// Isolate fails: it needs Linux.
func Isolate() (*Hub, error) { return nil, errNotLinux }

// Plug fails: it needs Linux.
func (*Hub) Plug(_, _ int) error { return errNotLinux }

// Tap fails: it needs Linux.
func (*Hub) Tap(int) error { return errNotLinux }

// SetLink fails: it needs Linux.
func (*Hub) SetLink(int, bool) error { return errNotLinux }

func inside(_ *os.File, do func() error) error { return do() }
