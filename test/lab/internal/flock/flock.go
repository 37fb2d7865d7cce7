// Package flock takes advisory file locks. The kernel drops one when its holder dies, so a
// lock that can be taken proves that the holder is gone.
package flock

import (
	"context"
	"errors"
	"os"
	"time"
)

// ErrHeld reports a lock that someone else holds.
var ErrHeld = errors.New("locked by another process")

// Wait creates the file at path if need be and locks it. Closing the file unlocks it.
func Wait(ctx context.Context, path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	for err = try(file); errors.Is(err, ErrHeld); {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-time.After(100 * time.Millisecond):
			err = try(file)
		}
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// TryDir locks one of this user's directories without waiting. It fails with os.ErrPermission
// for another user's, and with os.ErrNotExist for a link or if the last holder removed it.
func TryDir(path string) (*os.File, error) {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.IsDir():
		return nil, os.ErrNotExist
	case !owned(info):
		return nil, os.ErrPermission
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err = try(dir); err == nil {
		_, err = os.Lstat(path)
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}
