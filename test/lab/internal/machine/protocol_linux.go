package machine

import (
	"errors"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// One connection to init runs one program. The client sends three descriptors, a request and
// then any number of signals, as JSON. Init answers with started, and later with the exit code.
// If the client hangs up first, init kills the program's process group.

type request struct {
	Argv []string
	Env  []string
	Dir  string
}

type started struct {
	PID   int
	Error string
}

type signalRequest struct {
	Signal syscall.Signal
	Group  bool
}

func sendStreams(conn *net.UnixConn, streams [3]*os.File) error {
	rights := unix.UnixRights(int(streams[0].Fd()), int(streams[1].Fd()), int(streams[2].Fd()))
	_, _, err := conn.WriteMsgUnix([]byte{0}, rights, nil)
	return err
}

func receiveStreams(conn *net.UnixConn) ([]int, error) {
	control := make([]byte, unix.CmsgSpace(3*4))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil {
		return nil, err
	}
	if len(messages) != 1 {
		return nil, errors.New("the request came without descriptors")
	}
	return unix.ParseUnixRights(&messages[0])
}
