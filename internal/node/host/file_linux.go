package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/swab-gc/swab/internal/kube/backoff"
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

// ReadSmall reads a plain file of at most limit bytes. For anything else, or anything larger, it gives the
// entry and no content. It follows no link and does not wait for a pipe's writer.
func ReadSmall(path string, limit int64) ([]byte, Entry, error) {
	fd, err := unix.Open(path, entryFlags, 0)
	if err != nil {
		return nil, Entry{}, &os.PathError{Op: "open", Path: path, Err: err}
	}
	entry, err := entryOf(fd)
	if err := errors.Join(err, unix.Close(fd)); err != nil || entry.Type != 0 || entry.Size > limit {
		return nil, entry, err
	}
	if fd, err = unix.Open(path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err != nil {
		return nil, Entry{}, &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	content := make([]byte, entry.Size)
	for read := 0; read < len(content); {
		n, err := unix.Read(fd, content[read:])
		if n == 0 {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return nil, Entry{}, &os.PathError{Op: "read", Path: path, Err: err}
		}
		read += n
	}
	return content, entry, nil
}

// Lock takes an exclusive flock on a file, which it creates if need be, or on a directory. Closing the result releases it.
func Lock(ctx context.Context, path string) (io.Closer, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
	if errors.Is(err, unix.EISDIR) {
		file, err = openDir(path)
	}
	if err != nil {
		return nil, err
	}
	err = retryWhile(ctx, unix.EWOULDBLOCK, func() error { return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) })
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = errors.New("another process holds it")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("locking %s: %w", path, err), file.Close())
	}
	return file, nil
}

// retryWhile repeats a call for as long as it fails with one error and the context lasts.
func retryWhile(ctx context.Context, busy error, call func() error) error {
	for delays := backoff.New(time.Millisecond, 50*time.Millisecond); ; {
		err := call()
		if !errors.Is(err, busy) || !backoff.Sleep(ctx, delays.Step()) {
			return err
		}
	}
}
