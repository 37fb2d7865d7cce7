package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// maxDepth bounds the open directories of one walk.
const maxDepth = 512

// Measure reads all of the tree.
func (t Tree) Measure(ctx context.Context) (Usage, error) {
	dir, err := t.openDir()
	if err != nil {
		return Usage{}, err
	}
	defer dir.Close()
	var usage Usage
	var newestFile Change
	horizon := time.Now().Add(MaxClockStep)
	err = t.walk(ctx, int(dir.Fd()), []string{t.Name}, func(_ int, path []string, entry Entry) error {
		note := func(latest *Change) {
			if entry.Changed.After(latest.Time) {
				*latest = Change{Path: t.pathOf(path), Time: entry.Changed}
			}
		}
		switch usage.Bytes += entry.Bytes; {
		case entry.Changed.After(horizon):
			note(&usage.Misdated)
		case entry.Type != fs.ModeDir:
			note(&newestFile)
			fallthrough
		default:
			note(&usage.Newest)
		}
		// The top comes last.
		if len(path) == 1 && entry.Sticky {
			usage.Newest = newestFile
		}
		return nil
	})
	return usage, err
}

// pathOf cuts a very deep path short.
func (t Tree) pathOf(path []string) string {
	return filepath.Join(t.Dir, filepath.Join(path[:min(len(path), 16)]...))
}

func (t Tree) openDir() (*os.File, error) {
	if t.Name == "" || t.Name == "." || t.Name == ".." || strings.Contains(t.Name, "/") {
		return nil, fmt.Errorf("%q is not the name of an entry of %s", t.Name, t.Dir)
	}
	return openDir(t.Dir)
}

// walk visits the last name of the path, which is in dir, after all that is below it. It goes by descriptors,
// so nothing that is renamed or replaced meanwhile can lead it out of the tree. It stops at the first error.
func (t Tree) walk(ctx context.Context, dir int, path []string, visit func(dir int, path []string, entry Entry) error) error {
	name := path[len(path)-1]
	fail := func(err error) error { return &os.PathError{Op: "at", Path: t.pathOf(path), Err: err} }
	if ctx.Err() != nil {
		return fail(context.Cause(ctx))
	}
	if len(path) > maxDepth {
		return fail(fmt.Errorf("directories are nested more than %d deep", maxDepth))
	}
	fd, entry, err := openEntry(dir, name)
	if errors.Is(err, fs.ErrNotExist) && len(path) > 1 {
		return nil
	}
	if err != nil {
		return fail(err)
	}
	defer unix.Close(fd)
	if t.Expected != nil && !t.Expected(path[1:], entry) {
		return fail(ErrUnexpected)
	}
	if entry.Type == fs.ModeDir {
		children, err := childrenOf(fd)
		if err != nil {
			return fail(err)
		}
		for _, child := range children {
			if err := t.walk(ctx, fd, append(path, child), visit); err != nil {
				return err
			}
		}
	}
	if err := visit(dir, path, entry); err != nil {
		return fail(err)
	}
	return nil
}

// childrenOf puts directories first. A file beside a mount point, such as vol_data.json, is needed to unmount
// it, and so must stay until the mount point has gone.
func childrenOf(fd int) ([]string, error) {
	listing, err := unix.Openat(fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(listing), fmt.Sprint("/proc/self/fd/", listing))
	defer file.Close()
	entries, err := file.ReadDir(-1)
	var dirs, files []string
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, entry.Name())
		} else {
			files = append(files, entry.Name())
		}
	}
	slices.Sort(dirs)
	slices.Sort(files)
	if errors.Is(err, fs.ErrNotExist) { // removed while it was open
		err = nil
	}
	return append(dirs, files...), err
}

const entryFlags = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC

// openEntry opens a name in a directory as it is: a link stays a link, and a mount point is refused.
func openEntry(dir int, name string) (int, Entry, error) {
	fd, err := unix.Openat2(dir, name, &unix.OpenHow{Flags: entryFlags, Resolve: unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		fd, err = openOnSameMount(dir, name)
	}
	if errors.Is(err, unix.EXDEV) {
		err = ErrMounted
	}
	if err != nil {
		return -1, Entry{}, err
	}
	entry, err := entryOf(fd)
	if err != nil {
		return -1, Entry{}, errors.Join(err, unix.Close(fd))
	}
	return fd, entry, nil
}

// openOnSameMount serves kernels before 5.6, and seccomp filters that are as old.
func openOnSameMount(dir int, name string) (int, error) {
	fd, err := unix.Openat(dir, name, entryFlags, 0)
	if err != nil {
		return -1, err
	}
	outer, outerErr := mountIDFromProc(dir)
	inner, innerErr := mountIDFromProc(fd)
	if err = errors.Join(outerErr, innerErr); err == nil && outer != inner {
		err = unix.EXDEV
	}
	if err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

func entryOf(fd int) (Entry, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return Entry{}, err
	}
	entry := Entry{Type: fs.ModeIrregular, Size: stat.Size, Inode: stat.Ino, Changed: time.Unix(stat.Mtim.Unix()), Sticky: stat.Mode&unix.S_ISVTX != 0}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		entry.Type = 0
	case unix.S_IFDIR:
		entry.Type = fs.ModeDir
	case unix.S_IFLNK:
		entry.Type = fs.ModeSymlink
	}
	if entry.Type == fs.ModeDir || stat.Nlink == 1 {
		entry.Bytes = stat.Blocks * 512
	}
	return entry, nil
}

// Remover is the one routine that removes files and directories. It never follows a symbolic link, and never
// crosses or detaches a mount. In this process's mount namespace the kernel guarantees that at every step.
// It has no such guard for other namespaces, so their mount tables are read just before.
type Remover struct {
	// reading lets one goroutine at a time read the tables.
	reading sync.Mutex
	last    atomic.Pointer[mountsReading]
}

type mountsReading struct {
	*Mounts
	began time.Time
	cost  time.Duration
}

// serves reports whether the reading is recent enough for a removal that started at the given time.
func (m *mountsReading) serves(started time.Time, forFile bool) bool {
	if m == nil {
		return false
	}
	// Single files come by the hundred thousand, and share a reading of the tables.
	if forFile {
		started = started.Add(-time.Second - 2*m.cost)
	}
	return !m.began.Before(started)
}

// Remove removes a tree, and stops at the first thing in it that is mounted or not expected.
// It returns fs.ErrNotExist if the tree had already gone.
func (r *Remover) Remove(ctx context.Context, t Tree) error {
	since := time.Now()
	dir, err := t.openDir()
	if err != nil {
		return err
	}
	defer dir.Close()
	fd, top, err := openEntry(int(dir.Fd()), t.Name)
	if err != nil {
		return &os.PathError{Op: "at", Path: t.Path(), Err: err}
	}
	defer unix.Close(fd)
	mounts, err := r.mountsSince(since, top.Type != fs.ModeDir)
	if err != nil {
		return err
	}
	mount, err := mounts.using(int(dir.Fd()), t.Name)
	if err != nil {
		return err
	}
	if mount != nil {
		return fmt.Errorf("at %s: %w", mount, ErrMounted)
	}
	if top.Type == fs.ModeDir {
		markForRemoval(fd)
	}
	return t.walk(ctx, int(dir.Fd()), []string{t.Name}, unlink)
}

// markForRemoval lets Measure tell, after a kill, that the new times of the tree's directories come from the removal.
// If it fails, the rest of the tree only waits for --min-age once more.
func markForRemoval(dir int) {
	var stat unix.Stat_t
	if unix.Fstat(dir, &stat) == nil {
		_ = unix.Chmod(fmt.Sprint("/proc/self/fd/", dir), stat.Mode&0o7777|unix.S_ISVTX)
	}
}

func (r *Remover) mountsSince(since time.Time, forFile bool) (*Mounts, error) {
	// A file that a recent reading serves does not queue behind the readings for directories: its remover may be holding host-local's lock.
	if last := r.last.Load(); last.serves(since, forFile) {
		return last.Mounts, nil
	}
	r.reading.Lock()
	defer r.reading.Unlock()
	if last := r.last.Load(); last.serves(since, forFile) {
		return last.Mounts, nil
	}
	began := time.Now()
	mounts, err := ReadMounts()
	if err == nil {
		r.last.Store(&mountsReading{mounts, began, time.Since(began)})
	}
	return mounts, err
}

func unlink(dir int, path []string, entry Entry) error {
	flags := 0
	if entry.Type == fs.ModeDir {
		flags = unix.AT_REMOVEDIR
	}
	switch err := unix.Unlinkat(dir, path[len(path)-1], flags); {
	case errors.Is(err, unix.EBUSY):
		return ErrMounted
	case errors.Is(err, fs.ErrNotExist):
		return nil
	default:
		return err
	}
}
