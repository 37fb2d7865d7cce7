package vm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// dialTimeout ends a wait for a machine that is still booting, and does not answer for its address yet.
const dialTimeout = 30 * time.Second

func (s Spec) socket() string { return filepath.Join(s.Dir, "guest.sock") }

// forward lets clients reach the guest from outside its network namespace.
func (m *Machine) forward() {
	for conn, err := m.listener.Accept(); err == nil; conn, err = m.listener.Accept() {
		go func() {
			defer conn.Close()
			ctx, cancel := context.WithTimeout(m.power, dialTimeout)
			defer cancel()
			guest, err := m.spec.Dial(ctx, "tcp4", net.JoinHostPort(m.spec.IP, guestPort))
			if err != nil {
				return
			}
			// A machine that loses power closes nothing.
			defer context.AfterFunc(m.power, func() { _ = guest.Close() })()
			splice(conn, guest)
		}()
	}
}

func ask(ctx context.Context, socket string, req request) (*wire, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, fmt.Errorf("the node is off: %w", err)
	}
	w := newWire(conn)
	if err := w.send(req); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return w, nil
}

// Connect connects to an address from inside the machine.
func (s Spec) Connect(ctx context.Context, network, address string) (net.Conn, error) {
	w, err := ask(ctx, s.socket(), request{Network: network, Address: address})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = w.Close() })()
	if _, err := w.Read(make([]byte, 1)); err != nil {
		return nil, errors.Join(fmt.Errorf("the node could not connect to %s: %w", address, err), w.Close())
	}
	return w.Conn, nil
}

// Run runs one of the system's programs, and returns its output. An error quotes its standard error.
func (s Spec) Run(ctx context.Context, stdin []byte, argv ...string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	req := request{Argv: argv, Env: []string{"PATH=/usr/sbin:/usr/bin"}, Dir: "/"}
	code, err := call{socket: s.socket(), stdin: bytes.NewReader(stdin), stdout: &stdout, stderr: &stderr}.run(ctx, req)
	if err == nil && code != 0 {
		err = fmt.Errorf("%s: exit %d: %s", strings.Join(argv, " "), code, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.Bytes(), err
}

// A call is the host's side of one program.
type call struct {
	socket         string
	stdin          io.Reader
	stdout, stderr io.Writer
	signals        <-chan os.Signal
}

func (c call) run(ctx context.Context, req request) (code int, err error) {
	w, err := ask(ctx, c.socket, req)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A send fails only once the connection has, which the reads notice.
	go func() {
		_, _ = io.Copy(stream{w, frameStdin}, c.stdin)
		_ = w.send(frame{Kind: frameStdinEnd})
	}()
	go func() {
		for {
			select {
			case received := <-c.signals:
				_ = w.send(frame{Kind: frameSignal, Signal: received.(syscall.Signal)})
			case <-ctx.Done():
				_ = w.Close()
				return
			}
		}
	}()
	for {
		f, err := w.receive()
		switch {
		case err != nil:
			return 0, fmt.Errorf("the node did not answer: %w", err)
		case f.Kind == frameExit:
			return f.Code, nil
		case f.Kind == frameStdout:
			_, _ = c.stdout.Write(f.Data)
		default:
			_, _ = c.stderr.Write(f.Data)
		}
	}
}
