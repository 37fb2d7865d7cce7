//go:build linux

package host

import (
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// RemovePin unmounts a namespace from its pin, as often as it is mounted there, and unlinks the pin. It unmounts
// nothing else. The unlink is what frees the copies of the pin that other mount namespaces have.
func RemovePin(ctx context.Context, path string, namespace Namespace) error {
	// swab itself opens pins for a moment, to read their addresses.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for {
		found, err := NamespaceAt(path)
		if err != nil {
			return err
		}
		if found == 0 {
			break
		}
		if found != namespace {
			return fmt.Errorf("%s also pins another namespace", path)
		}
		// Not lazily: the kernel refuses while a process holds the pin open.
		if err := retryWhile(ctx, unix.EBUSY, func() error { return unix.Unmount(path, unix.UMOUNT_NOFOLLOW) }); err != nil {
			return &os.PathError{Op: "unmount", Path: path, Err: err}
		}
	}
	_, entry, err := ReadSmall(path, 0)
	if err != nil {
		return err
	}
	if entry.Type != 0 || entry.Size > 0 {
		return &os.PathError{Op: "at", Path: path, Err: ErrUnexpected}
	}
	return os.NewSyscallError("unlink", unix.Unlink(path))
}
