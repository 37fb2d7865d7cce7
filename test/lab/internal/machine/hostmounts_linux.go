package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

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
