//go:build linux

package host

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Namespace identifies a namespace for as long as it exists. Zero is none.
type Namespace uint64

// NamespaceAt gives the namespace that a path is a handle for: none if the path is gone or a plain file.
func NamespaceAt(path string) (Namespace, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var filesystem unix.Statfs_t
	var file unix.Stat_t
	if err := errors.Join(unix.Fstatfs(fd, &filesystem), unix.Fstat(fd, &file)); err != nil {
		return 0, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	if filesystem.Type != unix.NSFS_MAGIC {
		return 0, nil
	}
	return Namespace(file.Ino), nil
}

// NetworkNamespaceOf gives a process's network namespace: none if it has exited.
func NetworkNamespaceOf(pid int) (Namespace, error) {
	namespace, err := NamespaceAt(procPath(pid, "ns/net"))
	if err != nil && exited(procPath(pid, ""), err) {
		return 0, nil
	}
	return namespace, err
}

// NetworkMembers lists the other processes that have a thread in each network namespace.
func NetworkMembers() (map[Namespace][]int, error) {
	members := map[Namespace][]int{}
	return members, eachThreadNamespace("net", func(pid int, namespace Namespace, _ string) {
		if known := members[namespace]; len(known) == 0 || known[len(known)-1] != pid {
			members[namespace] = append(known, pid)
		}
	})
}

// eachThreadNamespace gives the namespace of one type for every thread of every other process, with a handle for it.
func eachThreadNamespace(nsType string, visit func(pid int, namespace Namespace, handle string)) error {
	return eachProcess(func(pid int) error {
		threads, err := ReadNames(procPath(pid, "task"))
		if err != nil {
			return err
		}
		for _, thread := range threads {
			dir := procPath(pid, "task/"+thread)
			target, err := os.Readlink(dir + "/ns/" + nsType)
			if err == nil {
				visit(pid, namespaceIn(target, nsType), dir+"/ns/"+nsType)
			} else if !exited(dir, err) {
				return err
			}
		}
		return nil
	})
}

// namespaceIn reads the kernel's name for a namespace, such as "net:[4026531840]". Any other text gives none.
func namespaceIn(name, nsType string) Namespace {
	number, ok := strings.CutPrefix(strings.TrimSuffix(name, "]"), nsType+":[")
	if !ok {
		return 0
	}
	inode, _ := strconv.ParseUint(number, 10, 64)
	return Namespace(inode)
}

// handles lists, for each namespace, paths through which it can be entered.
type handles map[Namespace][]string

// enter moves the calling thread into a namespace. It reports false if every handle has gone.
func (h handles) enter(namespace Namespace) (bool, error) {
	for _, handle := range h[namespace] {
		// The path is looked at first, because it may be something else by now.
		if found, err := NamespaceAt(handle); err != nil && !exited(handle, err) {
			return false, err
		} else if found != namespace {
			continue
		}
		file, err := os.Open(handle)
		if err != nil && exited(handle, err) {
			continue
		}
		if err == nil {
			err = errors.Join(os.NewSyscallError("setns", unix.Setns(int(file.Fd()), 0)), file.Close())
		}
		return err == nil, err
	}
	return false, nil
}
