package machine

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

type bootPlan struct {
	Spec
	Cgroups []cgroup
}

// boot runs as process 1 of the new namespaces. It ends by executing init, because a cgroup
// namespace belongs to one thread until an exec gives it to the whole process.
func boot(encoded string) error {
	var plan bootPlan
	if err := json.Unmarshal([]byte(encoded), &plan); err != nil {
		return err
	}
	runtime.LockOSThread()
	unix.Umask(0)
	for _, step := range []func() error{
		plan.enterCgroups, plan.mountDisk, plan.mountHost, plan.pivot,
		mountKernel, plan.mountCgroups, mountDevices, shadowKernelSettings,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	// Every mount is private by now, so these peer groups are the machine's alone.
	if err := errors.Join(mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""), unix.Sethostname([]byte(plan.Hostname))); err != nil {
		return err
	}
	unix.Umask(0o022)
	return unix.Exec("/proc/self/exe", []string{roleInit}, nil)
}

func (p bootPlan) enterCgroups() error {
	for _, c := range p.Cgroups {
		if err := os.WriteFile(filepath.Join(c.Dir, "cgroup.procs"), []byte("0"), 0); err != nil {
			return err
		}
	}
	return os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_NEWCGROUP))
}

func (p bootPlan) mountDisk() error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := mount(p.Disk(), p.Disk(), "", unix.MS_BIND, ""); err != nil {
		return err
	}
	return mountNew("tmpfs", filepath.Join(p.Disk(), "run"), 0, "mode=755")
}

// pivot drops the host's mounts, so the machine can neither reach nor pin them.
func (p bootPlan) pivot() error {
	if err := os.Chdir(p.Disk()); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot to %s: %w", p.Disk(), err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the host's root: %w", err)
	}
	return os.Chdir("/")
}
