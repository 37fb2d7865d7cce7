//go:build linux

package host

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// ReadNames lists a directory in order, without touching its entries.
func ReadNames(dir string) ([]string, error) {
	file, err := openDir(dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, err := file.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

// Subdirs lists the directories in a directory, in no order.
func Subdirs(dir string) ([]string, error) {
	file, err := openDir(dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entries, err := file.ReadDir(-1)
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// openDir saves the system calls with which os.Open tries to make a file pollable.
func openDir(dir string) (*os.File, error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: dir, Err: err}
	}
	return os.NewFile(uintptr(fd), dir), nil
}
