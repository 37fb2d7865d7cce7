//go:build linux

package host

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// ReadNames lists a directory in order, without touching its entries.
func ReadNames(dir string) ([]string, error) {
	file, err := openDir(dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var names []string
	for err == nil {
		var batch []string
		batch, err = file.Readdirnames(1024)
		// One string for a batch, since a flood of small ones would be marked one by one in every collection.
		joined := strings.Join(batch, "")
		for _, name := range batch {
			names, joined = append(names, joined[:len(name)]), joined[len(name):]
		}
	}
	slices.Sort(names)
	if errors.Is(err, io.EOF) {
		return names, nil
	}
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

func openDir(dir string) (*os.File, error) { return openUnpolled(dir, unix.O_DIRECTORY) }

// openUnpolled saves the system calls with which os.Open tries to make a file pollable.
func openUnpolled(path string, flags int) (*os.File, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|flags, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// ChooseDirs gives the given directories, or else those of the detected ones that exist, each once and with
// its links resolved. A given one must exist: a typing error must not look like a clean node.
func ChooseDirs(given []string, detected ...string) ([]string, error) {
	var dirs []string
	var errs []error
	if len(given) > 0 {
		detected = given
	}
	for _, dir := range detected {
		if !filepath.IsAbs(dir) {
			continue
		}
		resolved, err := filepath.EvalSymlinks(dir)
		switch {
		case err == nil && !slices.Contains(dirs, resolved):
			dirs = append(dirs, resolved)
		case err != nil && (len(given) > 0 || !errors.Is(err, fs.ErrNotExist)):
			errs = append(errs, err)
		}
	}
	return dirs, errors.Join(errs...)
}
