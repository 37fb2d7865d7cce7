package vm

import (
	"encoding/gob"
	"io"
	"net"
	"sync"
	"syscall"
)

const guestPort = "7000"

// One connection to the guest serves one request. For a program, frames follow in both directions, and the
// guest kills the program's process group if the client hangs up. For an address, the guest answers with one byte if it
// could connect, and then passes on what either side sends.
type request struct {
	Argv, Env        []string
	Dir              string
	Network, Address string
}

type frameKind int

const (
	frameStdin frameKind = iota
	frameStdinEnd
	frameSignal
	frameStdout
	frameStderr
	frameExit
)

type frame struct {
	Kind   frameKind
	Data   []byte
	Signal syscall.Signal
	Code   int
}

// A wire can be sent to by several goroutines.
type wire struct {
	net.Conn
	in *gob.Decoder

	mu  sync.Mutex
	out *gob.Encoder
}

func newWire(conn net.Conn) *wire {
	return &wire{Conn: conn, in: gob.NewDecoder(conn), out: gob.NewEncoder(conn)}
}

func (w *wire) send(message any) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.out.Encode(message)
}

func (w *wire) receive() (f frame, err error) {
	err = w.in.Decode(&f)
	return f, err
}

// A stream sends what is written to it as frames of one kind.
type stream struct {
	wire *wire
	kind frameKind
}

func (s stream) Write(data []byte) (int, error) {
	return len(data), s.wire.send(frame{Kind: s.kind, Data: data})
}

// splice joins two connections until one of them ends.
func splice(a, b net.Conn) {
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_, _ = a.Close(), b.Close()
	}
	go pass(a, b)
	pass(b, a)
}
