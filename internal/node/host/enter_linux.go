package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/swab-gc/swab/internal/node/host/parent"
)

// originVariable tells a re-executed process where it came from.
const (
	originVariable = "_SWAB_ORIGIN"
	originFormat   = "%d,%d,%d,%d,%d"
	// One hop finds the node's files and a second the runtime's namespace. A third would be a loop.
	maxHops = 2
)

// origin holds descriptors of the place where the process was started.
type origin struct {
	hops int
	// The namespace is held so that its mounts outlive the move of its last process.
	mountNamespace, network, root, workingDir int
}

func inheritedOrigin() (o origin, entered bool) {
	_, err := fmt.Sscanf(os.Getenv(originVariable), originFormat, &o.hops, &o.mountNamespace, &o.network, &o.root, &o.workingDir)
	return o, err == nil
}

// Entered reports whether Enter has moved this process.
func Entered() bool {
	_, entered := inheritedOrigin()
	return entered
}

// Enter moves this process into the mount, network and UTS namespaces of another. Only a single thread
// can change its mount namespace, so Enter starts the program over from that thread. It returns nil
// only if the process is already there.
func Enter(pid int) error {
	var foreign []string
	for _, entry := range []string{"ns/net", "ns/uts", "ns/mnt", "root"} {
		same, err := sameFile(procPath(pid, entry), "/proc/self/"+entry)
		if err != nil {
			return err
		}
		if !same {
			foreign = append(foreign, entry)
		}
	}
	if len(foreign) == 0 {
		return nil
	}
	from, err := currentOrigin()
	if err != nil {
		return err
	}
	if from.hops++; from.hops > maxHops {
		return fmt.Errorf("the namespaces of process %d keep changing", pid)
	}
	environment := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, originVariable+"=") })
	environment = append(environment,
		fmt.Sprintf(originVariable+"="+originFormat, from.hops, from.mountNamespace, from.network, from.root, from.workingDir))
	return onOwnThread(func() error {
		if err := join(pid, foreign); err != nil {
			return fmt.Errorf("entering the namespaces of process %d: %w", pid, err)
		}
		return os.NewSyscallError("exec", unix.Exec("/proc/self/exe", os.Args, environment))
	})
}

func currentOrigin() (origin, error) {
	if o, entered := inheritedOrigin(); entered {
		return o, nil
	}
	// No O_CLOEXEC: these are meant to be inherited.
	namespace, namespaceErr := unix.Open("/proc/self/ns/mnt", unix.O_RDONLY, 0)
	network, networkErr := unix.Open("/proc/self/ns/net", unix.O_RDONLY, 0)
	root, rootErr := unix.Open("/", unix.O_PATH, 0)
	workingDir, workingDirErr := unix.Open(".", unix.O_PATH, 0)
	o := origin{mountNamespace: namespace, network: network, root: root, workingDir: workingDir}
	return o, errors.Join(namespaceErr, networkErr, rootErr, workingDirErr)
}

// join takes the calling thread to those of a process's namespaces that are named, and to its root.
func join(pid int, entries []string) error {
	root, err := os.Open(procPath(pid, "root"))
	if err != nil {
		return err
	}
	defer root.Close()
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	for _, entry := range entries {
		if entry == "root" {
			continue
		}
		namespace, err := os.Open(procPath(pid, entry))
		if err != nil {
			return err
		}
		if err := errors.Join(unix.Setns(int(namespace.Fd()), 0), namespace.Close()); err != nil {
			return os.NewSyscallError("setns", err)
		}
	}
	return changeRoot(int(root.Fd()))
}

// ResetHops says that the process has arrived, so that a daemon may follow a kubelet that later restarts elsewhere.
func ResetHops() error {
	_, descriptors, entered := strings.Cut(os.Getenv(originVariable), ",")
	if !entered {
		return nil
	}
	return os.Setenv(originVariable, "0,"+descriptors)
}

// InOrigin runs read with the files and the network that the process had before Enter, such as its pod's
// token and address. The goroutines that read starts do not have them.
func InOrigin(read func() error) error {
	from, entered := inheritedOrigin()
	if !entered {
		return read()
	}
	return onOwnThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		if err := changeRoot(from.root); err != nil {
			return err
		}
		if err := unix.Fchdir(from.workingDir); err != nil {
			return os.NewSyscallError("fchdir", err)
		}
		if err := unix.Setns(from.network, unix.CLONE_NEWNET); err != nil {
			return os.NewSyscallError("setns", err)
		}
		return read()
	})
}

// PortablePath gives a path to a file that works from any mount namespace, even after the file has been replaced.
// It leads through a descriptor of the file's directory, which stays open for as long as the process lives.
func PortablePath(path string) (string, error) {
	portable, known := portablePaths.Load(path)
	if !known {
		dir, name := filepath.Split(path)
		fd, err := unix.Open(filepath.Clean(dir), unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return "", &os.PathError{Op: "open", Path: dir, Err: err}
		}
		portable = fmt.Sprintf("/proc/self/fd/%d/%s", fd, name)
		portablePaths.Store(path, portable)
	}
	return portable.(string), nil
}

var portablePaths sync.Map

func changeRoot(dir int) error {
	if err := unix.Fchdir(dir); err != nil {
		return os.NewSyscallError("fchdir", err)
	}
	return os.NewSyscallError("chroot", unix.Chroot("."))
}

// onOwnThread runs work on a thread that ends with it, so that what work changes there reaches no other goroutine.
func onOwnThread(work func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- work()
			return
		}
		// The main thread never ends, and /proc/self describes it: hold it while another does the work.
		done <- onOwnThread(work)
		runtime.UnlockOSThread()
	}()
	return <-done
}

func sameFile(a, b string) (bool, error) {
	first, err := os.Stat(a)
	if err != nil {
		return false, err
	}
	second, err := os.Stat(b)
	if err != nil {
		return false, err
	}
	return os.SameFile(first, second), nil
}

var ownPodMount = regexp.MustCompile(`/pods/([0-9a-f-]+)/(?:containers/|etc-hosts)`)

// StayInContainer keeps a container's first process where it is, and runs the program again as its child.
// "kubectl exec" joins the namespaces of that first process, and would not find swab if it had entered the node's.
//
// In the child, outside a container, or once ctx has ended, it returns nil at once. The parent returns only if it fails.
func StayInContainer(ctx context.Context) error {
	if _, isChild := os.LookupEnv(parent.ChildVariable); isChild || Entered() {
		return nil
	}
	if same, err := sameFile("/proc/1/ns/mnt", "/proc/self/ns/mnt"); same || err != nil {
		// Whatever is wrong with the view of process 1, entering the node will say so.
		return nil
	}
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	podUID := ""
	if match := ownPodMount.FindSubmatch(mounts); match != nil {
		podUID = string(match[1])
	}
	// The new program would not know of a signal that this one has caught.
	if ctx.Err() != nil {
		return nil
	}
	return os.NewSyscallError("exec", unix.Exec("/proc/self/exe", os.Args, append(os.Environ(), parent.Variable+"="+podUID)))
}

// FollowParent gives the child of StayInContainer a context that ends when its parent says so, or dies.
func FollowParent(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if _, isChild := os.LookupEnv(parent.ChildVariable); isChild {
		go func() {
			defer cancel()
			_, _ = io.Copy(io.Discard, os.Stdin)
		}()
	}
	return ctx, cancel
}

// OwnPodUID gives the UID of the pod that StayInContainer found itself in, or "".
func OwnPodUID() string { return os.Getenv(parent.ChildVariable) }
