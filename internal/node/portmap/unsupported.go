//go:build !linux

package portmap

import (
	"context"
	"errors"
)

// Read needs Linux.
func Read(context.Context) ([]Mapping, error) { return nil, errors.ErrUnsupported }

// ClearUDPFlows needs Linux.
func ClearUDPFlows(context.Context, []Forward) error { return errors.ErrUnsupported }
