package vm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"syscall"
	"time"
)

// outputGrace is how long a program's children may hold its output open.
const outputGrace = 10 * time.Second

func serve() error {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp4", ":"+guestPort)
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go serveConn(newWire(conn))
		}
	}
	return err
}

// serveConn ignores failed writes: they mean that the client is gone, which the reads notice.
func serveConn(w *wire) {
	defer w.Close()
	var req request
	if w.in.Decode(&req) != nil {
		return
	}
	if req.Address == "" {
		execute(w, req)
	} else if target, err := new(net.Dialer).DialContext(context.Background(), req.Network, req.Address); err == nil {
		_, _ = w.Write([]byte{0})
		if _, udp := target.(*net.UDPConn); udp {
			target = udpConn{target}
		}
		splice(w.Conn, target)
	}
}

// A udpConn outlasts a refused datagram, as a client's own socket does. The client only misses its answer.
type udpConn struct{ net.Conn }

func (c udpConn) Read(data []byte) (int, error)  { return pastRefusals(c.Conn.Read, data) }
func (c udpConn) Write(data []byte) (int, error) { return pastRefusals(c.Conn.Write, data) }

func pastRefusals(transfer func([]byte) (int, error), data []byte) (int, error) {
	for {
		if n, err := transfer(data); !errors.Is(err, syscall.ECONNREFUSED) {
			return n, err
		}
	}
}

func execute(w *wire, req request) {
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	// env looks for the program on the request's PATH.
	cmd := exec.CommandContext(ctx, "/usr/bin/env", req.Argv...)
	cmd.Env, cmd.Dir, cmd.SysProcAttr = req.Env, req.Dir, &syscall.SysProcAttr{Setsid: true}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stream{w, frameStdout}, stream{w, frameStderr}, outputGrace
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		fmt.Fprintln(cmd.Stderr, err)
		_ = w.send(frame{Kind: frameExit, Code: codeLost})
		return
	}
	go func() {
		applyFrames(w, cmd, stdin)
		hangUp()
	}()
	_ = cmd.Wait() // The exit code says it all.
	code := cmd.ProcessState.ExitCode()
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		code = 128 + int(status.Signal())
	}
	_ = w.send(frame{Kind: frameExit, Code: code})
	// Closing with frames unread would reset the connection, and could lose the exit code.
	<-ctx.Done()
}

func applyFrames(w *wire, cmd *exec.Cmd, stdin io.WriteCloser) {
	for f, err := w.receive(); err == nil; f, err = w.receive() {
		switch f.Kind {
		case frameStdin:
			_, _ = stdin.Write(f.Data)
		case frameStdinEnd:
			_ = stdin.Close()
		case frameSignal:
			_ = cmd.Process.Signal(f.Signal)
		}
	}
}
