package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// clockTick is the unit of the times in /proc, on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

// Named finds the processes with a name, which the kernel cuts to 15 bytes. Any pod can name a process as it likes.
func (Processes) Named(name string) ([]Process, error) {
	var uptime unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime); err != nil {
		return nil, os.NewSyscallError("clock_gettime", err)
	}
	booted := time.Now().Add(-time.Duration(uptime.Nano()))
	var found []Process
	buffer := make([]byte, 16<<10)
	err := eachProcess(func(pid int) error {
		comm, err := readProc(pid, "comm", buffer)
		if err != nil || string(bytes.TrimSuffix(comm, []byte("\n"))) != name {
			return err
		}
		// The start comes first. If the id passes to another process now, the arguments are of one that Running denies.
		stat, err := readStat(pid, buffer)
		if err != nil {
			return err
		}
		cmdline, err := readProc(pid, "cmdline", buffer)
		if err == nil && len(cmdline) > 0 {
			args := strings.Split(strings.TrimSuffix(string(cmdline), "\x00"), "\x00")
			found = append(found, Process{PID: pid, Start: stat.start, Started: booted.Add(time.Duration(stat.start) * clockTick), Args: args[1:]})
		}
		return err
	})
	return found, err
}

// readProc reads the beginning of a process's file in three system calls. Every scan does it for every process.
func readProc(pid int, name string, buffer []byte) ([]byte, error) {
	path := procPath(pid, name)
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	n, err := unix.Read(fd, buffer)
	if err != nil {
		return nil, &os.PathError{Op: "read", Path: path, Err: err}
	}
	return buffer[:n], nil
}

type processStat struct {
	zombie bool
	parent int
	start  uint64
}

func readStat(pid int, buffer []byte) (processStat, error) {
	content, err := readProc(pid, "stat", buffer)
	if err != nil {
		return processStat{}, err
	}
	// The name, in brackets, can hold anything. These are the places of the fields after it.
	const state, parent, start = 0, 1, 19
	fields := strings.Fields(string(content[bytes.LastIndexByte(content, ')')+1:]))
	if len(fields) <= start {
		return processStat{}, fmt.Errorf("%s has too few fields", procPath(pid, "stat"))
	}
	stat := processStat{zombie: fields[state] == "Z" || fields[state] == "X"}
	if stat.parent, err = strconv.Atoi(fields[parent]); err == nil {
		stat.start, err = strconv.ParseUint(fields[start], 10, 64)
	}
	return stat, err
}

const statSize = 2048

// Running reports whether this very process has yet to exit.
func (Processes) Running(p Process) (bool, error) {
	stat, err := readStat(p.PID, make([]byte, statSize))
	if err != nil && exited(procPath(p.PID, ""), err) {
		return false, nil
	}
	return err == nil && stat.start == p.Start && !stat.zombie, err
}

// Children lists the children of every process, zombies included.
func (Processes) Children() (map[int][]int, error) {
	children, buffer := map[int][]int{}, make([]byte, statSize)
	// eachProcess leaves this one out, and the agent is itself the child of a shim.
	children[os.Getppid()] = []int{os.Getpid()}
	return children, eachProcess(func(pid int) error {
		stat, err := readStat(pid, buffer)
		if err == nil {
			children[stat.parent] = append(children[stat.parent], pid)
		}
		return err
	})
}

// Serves reports whether a process belongs to a daemon: it is root's, it has the daemon's PID namespace, user
// namespace and root directory, and the path that it knows the daemon by leads it to the daemon's socket.
func (ps Processes) Serves(p Process, path string, daemon int, socket string) (bool, error) {
	serves, err := serves(p.PID, path, daemon, socket)
	if err != nil {
		if running, runningErr := ps.Running(p); !running {
			return false, runningErr
		}
	}
	return serves, err
}

func serves(pid int, path string, daemon int, socket string) (bool, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false, err
	}
	if status, err := process.NewStatus(); err != nil || status.UIDs != [4]uint64{} {
		return false, err
	}
	for _, entry := range []string{"ns/pid", "ns/user", "root"} {
		// A kernel can be built without a type of namespace.
		if _, err := os.Lstat("/proc/self/" + entry); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if same, err := sameFile(procPath(pid, entry), procPath(daemon, entry)); err != nil || !same {
			return false, err
		}
	}
	ours, err := os.Stat(socket)
	if err != nil {
		return false, err
	}
	// Its mounts may differ, and an absolute link on the way has to lead to its files and not to ours.
	var theirs fs.FileInfo
	err = onOwnThread(func() (err error) {
		if err = join(pid, nil); err != nil {
			return err
		}
		if theirs, err = os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return theirs != nil && os.SameFile(ours, theirs), err
}

// End kills a process that has no child, and waits until it has exited. It returns fs.ErrNotExist if it already had.
// beforeSignal runs once every check has passed.
func (ps Processes) End(ctx context.Context, p Process, beforeSignal func() error) error {
	pidfd, err := unix.PidfdOpen(p.PID, 0)
	switch {
	case errors.Is(err, unix.ESRCH):
		return fs.ErrNotExist
	case errors.Is(err, unix.ENOSYS):
		return errors.New("ending a process safely needs a pidfd, which came with Linux 5.3")
	case err != nil:
		return os.NewSyscallError("pidfd_open", err)
	}
	defer unix.Close(pidfd)
	children, err := ps.Children()
	if err != nil {
		return err
	}
	// If the id still has the judged start time, it has had it all along, and so the pidfd is that process's.
	if running, err := ps.Running(p); err != nil {
		return err
	} else if !running {
		return fs.ErrNotExist
	}
	if len(children[p.PID]) > 0 {
		return fmt.Errorf("process %d has just started process %d", p.PID, children[p.PID][0])
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := beforeSignal(); err != nil {
		return err
	}
	// Not SIGTERM, which conmon passes on to whatever now has its container's process id.
	if err := unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0); errors.Is(err, unix.ESRCH) {
		return fs.ErrNotExist
	} else if err != nil {
		return os.NewSyscallError("pidfd_send_signal", err)
	}
	stillThere := fmt.Errorf("process %d was killed, but is held up in the kernel and has not exited", p.PID)
	return retryWhile(ctx, stillThere, func() error {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		if err == nil && ready == 0 || errors.Is(err, unix.EINTR) {
			return stillThere
		}
		return os.NewSyscallError("poll", err)
	})
}
