//go:build linux

package host

import (
	"errors"
	"io/fs"
	"os"
	"slices"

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

// NetworkMembers lists the processes that have a thread in each network namespace.
func NetworkMembers() (map[Namespace][]int, error) {
	members := map[Namespace][]int{}
	return members, eachProcess(func(pid int) error {
		threads, err := ReadNames(procPath(pid, "task"))
		if err != nil {
			return err
		}
		for _, thread := range threads {
			dir := procPath(pid, "task/"+thread)
			var file unix.Stat_t
			if err := unix.Stat(dir+"/ns/net", &file); err != nil {
				if exited(dir, err) {
					continue
				}
				return &os.PathError{Op: "stat", Path: dir + "/ns/net", Err: err}
			}
			if namespace := Namespace(file.Ino); !slices.Contains(members[namespace], pid) {
				members[namespace] = append(members[namespace], pid)
			}
		}
		return nil
	})
}
