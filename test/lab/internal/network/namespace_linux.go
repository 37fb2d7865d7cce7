package network

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// inside calls do in a network namespace; nil means the current one.
func inside(namespace *os.File, do func() error) error {
	if namespace == nil {
		return do()
	}
	return visit(func() error { return setNamespace(namespace) }, do)
}

// setNamespace holds on to the descriptor, since a client may still be dialling when the hub closes.
func setNamespace(namespace *os.File) error {
	raw, err := namespace.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) })
	return errors.Join(closed, err)
}

func newNamespace() (namespace *os.File, err error) {
	err = visit(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() error {
		namespace, err = os.Open(threadNamespace)
		return err
	})
	return namespace, err
}

// visit brings the thread back instead of letting it exit, because its exit would send the
// parent-death signal to every command that it ever started.
func visit(enter, do func() error) error {
	runtime.LockOSThread()
	home, err := os.Open(threadNamespace)
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	if err = enter(); err == nil {
		err = do()
		if err := setNamespace(home); err != nil {
			panic(fmt.Sprintf("lab: a thread is stranded in a network namespace: %v", err))
		}
	}
	runtime.UnlockOSThread()
	return errors.Join(err, home.Close())
}
