package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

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
func NetworkMembers() (map[Namespace][]int, error) { return NamespaceMembers("net") }

// NamespaceMembers is NetworkMembers for any type of namespace.
func NamespaceMembers(nsType string) (map[Namespace][]int, error) {
	members := map[Namespace][]int{}
	return members, eachThreadNamespace(nsType, func(pid int, namespace Namespace, _ string) {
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

// Addresses finds every address of every network namespace: those with a process, a pin or an open handle.
// Each maps to a path of its namespace.
func Addresses() (map[netip.Addr]string, error) {
	own, ownErr := NamespaceAt("/proc/self/ns/net")
	mounts, mountsErr := ReadMounts()
	open, openErr := ReadOpenFiles()
	if err := errors.Join(ownErr, mountsErr, openErr); err != nil {
		return nil, err
	}
	namespaces := handles{own: {"/proc/self/ns/net"}}
	for _, known := range []handles{mounts.networkPins, open.networkHandles} {
		for namespace, paths := range known {
			namespaces[namespace] = append(namespaces[namespace], paths...)
		}
	}
	if err := eachThreadNamespace("net", func(_ int, namespace Namespace, handle string) {
		namespaces[namespace] = append(namespaces[namespace], handle)
	}); err != nil {
		return nil, err
	}
	inUse := map[netip.Addr]string{}
	return inUse, onOwnThread(func() error {
		for namespace, paths := range namespaces {
			var addresses []netip.Addr
			entered, err := namespaces.enter(namespace)
			if entered {
				addresses, err = localAddresses()
			}
			if err != nil {
				return fmt.Errorf("reading the addresses of %s: %w", paths[0], err)
			}
			for _, address := range addresses {
				inUse[address] = paths[0]
			}
		}
		return nil
	})
}

// localAddresses lists the addresses in the calling thread's network namespace.
func localAddresses() ([]netip.Addr, error) {
	assigned, err := net.InterfaceAddrs()
	var addresses []netip.Addr
	for _, address := range assigned {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses, err
}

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
