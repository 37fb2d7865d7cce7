package machine

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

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
