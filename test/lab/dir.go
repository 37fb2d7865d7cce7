package lab

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/swab-gc/swab/test/lab/internal/flock"
	"github.com/swab-gc/swab/test/lab/internal/machine"
)

const dirPrefix = "swab-lab-"

// root is not /tmp, which is often memory.
func root() (string, error) {
	dir, err := filepath.Abs(cmp.Or(os.Getenv("SWAB_LAB_ROOT"), "/var/tmp"))
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// makeDir returns a new lab directory and the lock that shows its owner to be alive.
func makeDir() (string, *os.File, error) {
	parent, err := root()
	if err != nil {
		return "", nil, err
	}
	for {
		dir, err := os.MkdirTemp(parent, dirPrefix)
		if err != nil {
			return "", nil, err
		}
		lock, err := flock.TryDir(dir)
		if errors.Is(err, flock.ErrHeld) || errors.Is(err, fs.ErrNotExist) {
			continue // Another process's Clean took it for a leftover.
		} else if err != nil {
			return "", nil, errors.Join(err, os.Remove(dir))
		}
		// Tests run binaries from here as other users. Credentials have their own permissions.
		return dir, lock, lock.Chmod(0o755)
	}
}

// Dirs returns the directories of the labs on this machine, running or not.
func Dirs() ([]string, error) {
	parent, err := root()
	if err != nil {
		return nil, err
	}
	return filepath.Glob(filepath.Join(parent, dirPrefix+"[0-9]*"))
}

// Clean removes the cgroups and directories that this user's killed labs left, and returns the
// directories. It leaves running labs alone.
func Clean() (removed []string, err error) {
	dirs, err := Dirs()
	errs := []error{err}
	for _, dir := range dirs {
		lock, err := flock.TryDir(dir)
		if errors.Is(err, flock.ErrHeld) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			continue
		}
		if err == nil {
			err = errors.Join(removeDir(dir), lock.Close())
		}
		if err == nil {
			removed = append(removed, dir)
		}
		errs = append(errs, err)
	}
	return removed, errors.Join(errs...)
}

// removeDir keeps the directory if a cgroup stays, since it holds the only record of them.
func removeDir(dir string) error {
	nodes, err := filepath.Glob(filepath.Join(dir, nodesDir, "*"))
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if err := machine.Release(node); err != nil {
			return err
		}
	}
	return os.RemoveAll(dir)
}
