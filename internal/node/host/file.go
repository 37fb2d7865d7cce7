//go:build linux

package host

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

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
