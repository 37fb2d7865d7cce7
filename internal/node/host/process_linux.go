package host

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Daemons finds the machine's own processes with one of these names. Any pod can name a process as it likes,
// and a nested cluster has daemons of its own, so only root's processes outside every pod count.
func Daemons(names ...string) ([]Daemon, error) {
	processes, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	var daemons []Daemon
	buffer := make([]byte, 64)
	for _, process := range processes {
		comm, err := readProc(process.PID, "comm", buffer)
		name := strings.TrimSpace(string(comm))
		if err != nil || !slices.Contains(names, name) {
			continue
		}
		daemon, err := readDaemon(process, name)
		if err != nil && !exited(procPath(process.PID, ""), err) {
			return nil, err
		}
		if err == nil && daemon != nil {
			daemons = append(daemons, *daemon)
		}
	}
	return daemons, nil
}

func readDaemon(process procfs.Proc, name string) (*Daemon, error) {
	status, err := process.NewStatus()
	if err != nil || status.UIDs != [4]uint64{} {
		return nil, err
	}
	if same, err := InOurPIDNamespace(process.PID); err != nil || !same {
		return nil, err
	}
	if same, err := sameFile(procPath(process.PID, "ns/user"), "/proc/self/ns/user"); err == nil && !same {
		return nil, nil
	}
	cgroups, err := os.ReadFile(procPath(process.PID, "cgroup"))
	if err != nil || InPod(string(cgroups)) {
		return nil, err
	}
	args, err := process.CmdLine()
	if err != nil || len(args) == 0 {
		return nil, err
	}
	workingDir, err := process.Cwd()
	return &Daemon{PID: process.PID, Name: name, Args: args[1:], WorkingDir: workingDir}, err
}

// InOurPIDNamespace reports whether a process shares this one's view of the process table.
func InOurPIDNamespace(pid int) (bool, error) {
	return sameFile(procPath(pid, "ns/pid"), "/proc/self/ns/pid")
}

// CgroupsOf gives the text of a process's list of cgroups, or "" if that cannot be read.
func CgroupsOf(pid int) string {
	cgroups, _ := os.ReadFile(procPath(pid, "cgroup"))
	return string(cgroups)
}

// eachProcess visits every other process. An error from one that has exited meanwhile is no error.
func eachProcess(visit func(pid int) error) error {
	processes, err := procfs.AllProcs()
	if err != nil {
		return err
	}
	for _, process := range processes {
		if process.PID == os.Getpid() {
			continue
		}
		if err := visit(process.PID); err != nil && !exited(procPath(process.PID, ""), err) {
			return err
		}
	}
	return nil
}

// exited tells a process or thread that ended while its directory was read from one that cannot be read.
func exited(dir string, err error) bool {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
		return true
	}
	// Some files of a task that has just gone answer "permission denied".
	_, err = os.Lstat(dir)
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH)
}

func procPath(pid int, entry string) string {
	return "/proc/" + strconv.Itoa(pid) + "/" + entry
}

// ReadOpenFiles reads links only. Following one into a dead network mount would hang.
func ReadOpenFiles() (*OpenFiles, error) {
	open := &OpenFiles{ByName: map[string][]int{}, ByNetwork: map[Namespace][]int{}, networkHandles: handles{}}
	return open, eachProcess(func(pid int) error {
		links, err := ReadNames(procPath(pid, "fd"))
		if err != nil {
			return err
		}
		for _, link := range append(links, "../cwd", "../root") {
			path := procPath(pid, "fd/"+link)
			if target, err := os.Readlink(path); err == nil {
				open.add(pid, path, target)
			} else if !exited(path, err) && !errors.Is(err, unix.ENAMETOOLONG) { // Any pod can make a path too long to read.
				return err
			}
		}
		return nil
	})
}

func (o *OpenFiles) add(pid int, link, target string) {
	note := func(pids []int) []int {
		if len(pids) > 0 && pids[len(pids)-1] == pid {
			return pids
		}
		return append(pids, pid)
	}
	if namespace := namespaceIn(target, "net"); namespace != 0 {
		o.ByNetwork[namespace] = note(o.ByNetwork[namespace])
		o.networkHandles[namespace] = append(o.networkHandles[namespace], link)
	}
	if strings.HasPrefix(target, "/") {
		for name := range strings.SplitSeq(strings.TrimSuffix(target, " (deleted)"), "/") {
			o.ByName[name] = note(o.ByName[name])
		}
	}
}

// ReadMachine reads the identifiers from where the kubelet reads those that it publishes.
func ReadMachine() (Machine, error) {
	addresses, err := localAddresses()
	return Machine{
		MachineID:  firstValue("/etc/machine-id", "/var/lib/dbus/machine-id"),
		SystemUUID: firstValue("/sys/class/dmi/id/product_uuid"),
		BootID:     firstValue("/proc/sys/kernel/random/boot_id"),
		Addresses:  addresses,
	}, err
}

func firstValue(paths ...string) string {
	for _, path := range paths {
		if content, err := os.ReadFile(path); err == nil {
			return strings.TrimSpace(string(content))
		}
	}
	return ""
}

// PeerPID gives the process at the other end of a socket, or 0 if that is outside this PID namespace.
func PeerPID(conn *net.UnixConn) (int, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(controlErr, os.NewSyscallError("getsockopt", err)); err != nil {
		return 0, err
	}
	return int(peer.Pid), nil
}
