//go:build linux

package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Remover is the one routine that removes files and directories. It never follows a symbolic link, and never
// crosses or detaches a mount. In this process's mount namespace the kernel guarantees that at every step.
// It has no such guard for other namespaces, so their mount tables are read just before.
type Remover struct {
	mutex  sync.Mutex
	mounts *Mounts
	readAt time.Time
	cost   time.Duration
}

// Remove removes a tree, and stops at the first thing in it that is mounted or not expected.
// It returns fs.ErrNotExist if the tree had already gone.
func (r *Remover) Remove(ctx context.Context, t Tree) error {
	since := time.Now()
	dir, err := t.openDir()
	if err != nil {
		return err
	}
	defer dir.Close()
	fd, top, err := openEntry(int(dir.Fd()), t.Name)
	if err == nil {
		err = unix.Close(fd)
	}
	if err != nil {
		return &os.PathError{Op: "at", Path: t.Path(), Err: err}
	}
	mounts, err := r.mountsSince(since, top.Type != fs.ModeDir)
	if err != nil {
		return err
	}
	mount, err := mounts.using(int(dir.Fd()), t.Name)
	if err != nil {
		return err
	}
	if mount != nil {
		return fmt.Errorf("at %s: %w", mount, ErrMounted)
	}
	return t.walk(ctx, int(dir.Fd()), []string{t.Name}, unlink)
}

func (r *Remover) mountsSince(since time.Time, forFile bool) (*Mounts, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	// Single files come by the hundred thousand, and share a reading of the tables.
	if forFile {
		since = since.Add(-time.Second - 2*r.cost)
	}
	if r.readAt.Before(since) {
		began := time.Now()
		mounts, err := ReadMounts()
		if err != nil {
			return nil, err
		}
		r.mounts, r.readAt, r.cost = mounts, began, time.Since(began)
	}
	return r.mounts, nil
}

func unlink(dir int, name string, entry Entry) error {
	flags := 0
	if entry.Type == fs.ModeDir {
		flags = unix.AT_REMOVEDIR
	}
	switch err := unix.Unlinkat(dir, name, flags); {
	case errors.Is(err, unix.EBUSY):
		return ErrMounted
	case errors.Is(err, fs.ErrNotExist):
		return nil
	default:
		return err
	}
}
