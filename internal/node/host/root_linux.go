package host

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// RootOf gives nil for a process that sees the same files as this one.
func RootOf(pid int) (*Root, error) {
	sameMounts, mountsErr := sameFile(procPath(pid, "ns/mnt"), "/proc/self/ns/mnt")
	sameRoot, rootErr := sameFile(procPath(pid, "root"), "/proc/self/root")
	if err := errors.Join(mountsErr, rootErr); err != nil || sameMounts && sameRoot {
		return nil, err
	}
	namespace, err := os.Open(procPath(pid, "ns/mnt"))
	if err != nil {
		return nil, err
	}
	dir, err := openDir(procPath(pid, "root"))
	if err != nil {
		return nil, errors.Join(err, namespace.Close())
	}
	return &Root{namespace: namespace, dir: dir, prefix: fmt.Sprint("/proc/self/fd/", dir.Fd())}, nil
}

// Do runs work on a thread inside the root, where paths are plain. The goroutines that work starts are not inside it.
func (r *Root) Do(work func() error) error {
	if r == nil {
		return work()
	}
	return onOwnThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		if err := unix.Setns(int(r.namespace.Fd()), unix.CLONE_NEWNS); err != nil {
			return os.NewSyscallError("setns", err)
		}
		if err := changeRoot(int(r.dir.Fd())); err != nil {
			return err
		}
		return work()
	})
}
