package machine

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// serve is the machine's process 1. When it exits, the kernel kills the rest of the machine.
func serve() error {
	syscall.CloseOnExec(lifelineFD)
	syscall.CloseOnExec(listenerFD)
	listener, err := net.FileListener(os.NewFile(listenerFD, "listener"))
	if err != nil {
		return err
	}
	children := newChildren()
	ended := make(chan error)
	go func() {
		_, err := io.Copy(io.Discard, os.NewFile(lifelineFD, "lifeline"))
		ended <- err
	}()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				ended <- err
				return
			}
			go serveConn(conn.(*net.UnixConn), children)
		}
	}()
	return <-ended
}

// serveConn ignores failed writes: they mean that the client is gone, which the reads notice.
func serveConn(conn *net.UnixConn, children *children) {
	defer func() { _ = conn.Close() }()
	in, out := json.NewDecoder(conn), json.NewEncoder(conn)
	child, err := launch(conn, in, children)
	if err != nil {
		_ = out.Encode(started{Error: err.Error()})
		return
	}
	_ = out.Encode(started{PID: child.pid})
	go func() {
		var next signalRequest
		for in.Decode(&next) == nil {
			children.signal(child, next)
		}
		children.signal(child, signalRequest{Signal: syscall.SIGKILL, Group: true})
	}()
	_ = out.Encode(<-child.exitCode)
}

func launch(conn *net.UnixConn, in *json.Decoder, children *children) (*child, error) {
	fds, err := receiveStreams(conn)
	if err != nil {
		return nil, err
	}
	var streams []uintptr
	for _, fd := range fds {
		streams = append(streams, uintptr(fd))
		defer func() { _ = syscall.Close(fd) }()
	}
	var req request
	if err := in.Decode(&req); err != nil {
		return nil, err
	}
	return children.start(req, streams)
}

// children is init's table of processes. Init must also reap orphans, and that wait would steal
// exit codes from os/exec. The lock keeps a process id from being reaped while it is in use.
type children struct {
	mu      sync.Mutex
	running map[int]*child
}

type child struct {
	pid      int
	exitCode chan int
}

func newChildren() *children {
	c := &children{running: map[int]*child{}}
	// Handling a signal also undoes an inherited "ignore", which the children would otherwise get.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	go func() {
		for range ended {
			c.reap()
		}
	}()
	return c
}

func (c *children) start(req request, streams []uintptr) (*child, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pid, err := syscall.ForkExec(lookPath(req), req.Argv, &syscall.ProcAttr{
		Dir: req.Dir, Env: req.Env, Files: streams, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return nil, fmt.Errorf("run %s in %s: %w", req.Argv[0], req.Dir, err)
	}
	c.running[pid] = &child{pid: pid, exitCode: make(chan int, 1)}
	return c.running[pid], nil
}

func (c *children) signal(to *child, req signalRequest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.running[to.pid] != to:
	case req.Group:
		_ = syscall.Kill(-to.pid, req.Signal)
	default:
		_ = syscall.Kill(to.pid, req.Signal)
	}
}

func (c *children) reap() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if child := c.running[pid]; child != nil {
			child.exitCode <- exitCode(status)
			delete(c.running, pid)
		}
	}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// lookPath searches the request's PATH, not init's.
func lookPath(req request) string {
	name := req.Argv[0]
	for _, variable := range req.Env {
		if dirs, ok := strings.CutPrefix(variable, "PATH="); ok && !strings.Contains(name, "/") {
			for _, dir := range filepath.SplitList(dirs) {
				if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
					return path
				}
			}
		}
	}
	return name
}
