package machine

import (
	"encoding/json"
	"io"
	"net"
	"os"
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
			go attend(conn.(*net.UnixConn), children)
		}
	}()
	return <-ended
}

// attend ignores failed writes: they mean that the client is gone, which the reads notice.
func attend(conn *net.UnixConn, children *children) {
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
