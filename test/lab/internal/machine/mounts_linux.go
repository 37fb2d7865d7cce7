package machine

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// operatingSystem is what a machine borrows from the host, where the host has it.
var operatingSystem = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/etc/alternatives", "/etc/ld.so.cache",
}

func (p bootPlan) mountHost() error {
	for _, path := range operatingSystem {
		var err error
		if target, linkErr := os.Readlink(path); linkErr == nil {
			err = p.link(path, target)
		} else if !errors.Is(linkErr, fs.ErrNotExist) {
			err = p.shareReadOnly(path)
		}
		if err != nil {
			return err
		}
	}
	for _, path := range p.ReadOnly {
		if err := p.shareReadOnly(path); err != nil {
			return err
		}
	}
	for _, path := range p.Writable {
		// Not recursive: the machine's own disk may be mounted below it.
		if err := bind(path, filepath.Join(p.Disk(), path), 0); err != nil {
			return err
		}
	}
	return nil
}

func (p bootPlan) link(path, target string) error {
	if err := os.Symlink(target, filepath.Join(p.Disk(), path)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (p bootPlan) shareReadOnly(path string) error {
	target := filepath.Join(p.Disk(), path)
	if sameFile(path, target) {
		return nil
	}
	if err := bind(path, target, unix.MS_REC); err != nil {
		return err
	}
	if err := unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return fmt.Errorf("make %s read-only, which needs Linux 5.12: %w", target, err)
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// bind mounts a file or directory on target, which it creates if need be.
func bind(source, target string, flags uintptr) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else if _, missing := os.Stat(target); missing != nil {
		// Not an empty file: runc executes itself again through an overlay, which sees under the mount.
		err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), copyFile(source, target), os.Chmod(target, info.Mode().Perm()))
	}
	if err != nil {
		return err
	}
	return mount(source, target, "", unix.MS_BIND|flags, "")
}

func mountNew(fstype, target string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	return mount(fstype, target, fstype, flags, options)
}

func mount(source, target, fstype string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, fstype, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}

func mountKernel() error {
	return errors.Join(mountNew("proc", "/proc", 0, ""), mountNew("sysfs", "/sys", unix.MS_RDONLY, ""))
}

// mountCgroups repeats the host's layout, with the machine's own cgroups as the roots.
func (p bootPlan) mountCgroups() error {
	if p.Cgroups[0].pureV2() {
		if err := mountNew("cgroup2", cgroupRoot, 0, ""); err != nil {
			return err
		}
		return delegate(cgroupRoot, "init.scope")
	}
	errs := []error{mountNew("tmpfs", cgroupRoot, 0, "mode=755")}
	for _, c := range p.Cgroups {
		switch options := strings.Join(c.Controllers, ","); {
		case options == "":
			errs = append(errs, mountNew("cgroup2", c.Mountpoint, 0, ""))
		case strings.HasPrefix(options, "name="):
			errs = append(errs, mountNew("cgroup", c.Mountpoint, 0, "none,"+options))
		default:
			errs = append(errs, mountNew("cgroup", c.Mountpoint, 0, options))
			for _, controller := range c.Controllers { // Such as cpu -> cpu,cpuacct.
				if alias := filepath.Join(cgroupRoot, controller); alias != c.Mountpoint {
					errs = append(errs, os.Symlink(filepath.Base(c.Mountpoint), alias))
				}
			}
		}
	}
	return errors.Join(errs...)
}

// mountDevices leaves out the host's disks, so not even a privileged container is handed them.
func mountDevices() error {
	if err := mountNew("tmpfs", "/dev", 0, "mode=755"); err != nil {
		return err
	}
	errs := []error{
		mountNew("devpts", "/dev/pts", 0, "newinstance,ptmxmode=0666,mode=620"),
		mountNew("tmpfs", "/dev/shm", 0, ""),
		unix.Mknod("/dev/tty", unix.S_IFCHR|0o666, int(unix.Mkdev(5, 0))),
		unix.Mknod("/dev/kmsg", unix.S_IFCHR|0o644, int(unix.Mkdev(1, 11))),
	}
	for name, minor := range map[string]uint32{"null": 3, "zero": 5, "full": 7, "random": 8, "urandom": 9} {
		errs = append(errs, unix.Mknod("/dev/"+name, unix.S_IFCHR|0o666, int(unix.Mkdev(1, minor))))
	}
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2",
	} {
		errs = append(errs, os.Symlink(target, "/dev/"+name))
	}
	return errors.Join(errs...)
}

// shadowKernelSettings covers, with plain files, the boot id and the settings that the kubelet
// writes and no namespace holds. Left bare, they would make the host reboot on a kernel oops.
func shadowKernelSettings() error {
	const shadows = "/run/sysctl"
	if err := os.Mkdir(shadows, 0o755); err != nil {
		return err
	}
	for setting, source := range map[string]string{
		"kernel/random/boot_id":     "kernel/random/uuid",
		"kernel/panic":              "",
		"kernel/panic_on_oops":      "",
		"kernel/keys/root_maxkeys":  "",
		"kernel/keys/root_maxbytes": "",
		"vm/overcommit_memory":      "",
		"vm/panic_on_oom":           "",
	} {
		shadow := filepath.Join(shadows, filepath.Base(setting))
		err := copyFile("/proc/sys/"+cmp.Or(source, setting), shadow)
		if err == nil {
			err = bind(shadow, "/proc/sys/"+setting, 0)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
