package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// DiskSpace is the space that a tree takes, as "du -x" counts it. It follows no link and enters no mount.
func (t Tree) DiskSpace(ctx context.Context) (int64, error) {
	dir, err := t.openDir()
	if errors.Is(err, fs.ErrNotExist) { // Its pod has just been deleted.
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer dir.Close()
	u := spaceCount{linked: map[uint64]bool{}}
	if err := u.add(ctx, int(dir.Fd()), t.Name, 0); err != nil {
		return u.bytes, &os.PathError{Op: "measuring", Path: t.Path(), Err: err}
	}
	return u.bytes, nil
}

type spaceCount struct {
	bytes int64
	// linked holds the inodes that have been counted and have more names.
	linked map[uint64]bool
}

func (u *spaceCount) add(ctx context.Context, dir int, name string, depth int) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if depth > maxDepth {
		return fmt.Errorf("directories are nested more than %d deep", maxDepth)
	}
	fd, entry, err := openEntry(dir, name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrMounted) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	u.bytes += entry.Bytes
	if entry.Type != fs.ModeDir {
		return u.addLinked(fd, entry)
	}
	children, err := childrenOf(fd)
	for _, child := range children {
		if err := u.add(ctx, fd, child, depth+1); err != nil {
			return err
		}
	}
	return err
}

// addLinked counts a file with several names once. Its Entry has no Bytes, as removing one name frees nothing.
func (u *spaceCount) addLinked(fd int, entry Entry) error {
	if entry.Bytes > 0 || entry.Size == 0 || u.linked[entry.Inode] {
		return nil
	}
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	u.bytes, u.linked[entry.Inode] = u.bytes+stat.Blocks*512, true
	return err
}

// FilesystemAt describes the filesystem that a path is on.
func FilesystemAt(path string) (Filesystem, error) {
	var space unix.Statfs_t
	var file unix.Stat_t
	if err := errors.Join(unix.Statfs(path, &space), unix.Stat(path, &file)); err != nil {
		return Filesystem{}, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	bytes := func(blocks uint64) int64 { return int64(blocks * uint64(space.Frsize)) }
	return Filesystem{
		Device: file.Dev, Size: bytes(space.Blocks), Used: bytes(space.Blocks - space.Bfree), Available: bytes(space.Bavail),
		Inodes: int64(space.Files), InodesUsed: int64(space.Files - space.Ffree),
	}, nil
}
