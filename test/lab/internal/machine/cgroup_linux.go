package machine

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// cgroupRecord lists a machine's cgroups. It is written before they are made, so that whoever
// clears up after a kill finds all of them and removes no others.
const cgroupRecord = "cgroups.json"

// makeCgroups nests the machine's cgroups in this process's own, whose limits therefore still hold.
func makeCgroups(spec Spec) ([]cgroup, error) {
	cgroups, err := ownCgroups()
	if err != nil {
		return nil, err
	}
	for i := range cgroups {
		cgroups[i].Dir = filepath.Join(cgroups[i].Dir, spec.Cgroup)
	}
	record, err := json.Marshal(cgroups)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(spec.Dir, cgroupRecord)
	if err := errors.Join(os.WriteFile(path+".new", record, 0o600), os.Rename(path+".new", path)); err != nil {
		return nil, err
	}
	for _, c := range cgroups {
		if err := c.create(); err != nil {
			return nil, err
		}
	}
	return cgroups, nil
}

func (c cgroup) create() error {
	parent := filepath.Dir(c.Dir)
	if c.pureV2() {
		if err := delegate(parent, callersLeaf); err != nil {
			return err
		}
	}
	if err := os.Mkdir(c.Dir, 0o755); err != nil || !slices.Contains(c.Controllers, "cpuset") {
		return err
	}
	// A new v1 cpuset is empty, and takes no process until it is filled.
	return errors.Join(
		copyFile(filepath.Join(parent, "cpuset.cpus"), filepath.Join(c.Dir, "cpuset.cpus")),
		copyFile(filepath.Join(parent, "cpuset.mems"), filepath.Join(c.Dir, "cpuset.mems")))
}

// Release removes the cgroups of the machine in dir, which must be dead or dying.
func Release(dir string) error {
	path := filepath.Join(dir, cgroupRecord)
	record, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var cgroups []cgroup
	if err := json.Unmarshal(record, &cgroups); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	for deadline := time.Now().Add(powerOffTimeout); ; time.Sleep(10 * time.Millisecond) {
		var errs []error
		for _, c := range cgroups {
			errs = append(errs, c.removeTree(c.Dir))
		}
		switch err := errors.Join(errs...); {
		case err == nil:
			return os.Remove(path)
		case !errors.Is(err, unix.EBUSY) || time.Now().After(deadline):
			return err
		}
	}
}

func (c cgroup) removeTree(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if slices.Contains(c.Controllers, "freezer") {
		// A process that v1 has frozen does not die, even of SIGKILL.
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, "freezer.state"), []byte("THAWED"), 0))
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, c.removeTree(filepath.Join(dir, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	if err := unix.Rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove cgroup %s: %w", dir, err)
	}
	return nil
}

func copyFile(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, content, 0o644)
}
