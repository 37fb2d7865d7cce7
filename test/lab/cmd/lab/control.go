package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/swab-gc/swab/test/lab"
)

const controlSocket = "control/socket"

// Control is what "lab up" does for the other commands, over net/rpc.
type Control struct{ lab *lab.Lab }

// Request is one such command.
type Request struct {
	Verb string
	Node string
	Args []string
}

// Invocation is a program for the client to become. A zero Dir keeps the client's directory and
// adds Env to its environment; otherwise both are replaced.
type Invocation struct {
	Path, Dir string
	Args, Env []string
}

func serve(ctx context.Context, l *lab.Lab) error {
	server := rpc.NewServer()
	if err := server.Register(&Control{lab: l}); err != nil {
		return err
	}
	socket := filepath.Join(l.Dir, controlSocket)
	if err := os.Mkdir(filepath.Dir(socket), 0o700); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return err
	}
	go server.Accept(listener)
	return nil
}

// Do carries out a request. For "run" and "on" it only says how, since the client has the terminal.
func (c *Control) Do(request Request, reply *Invocation) error {
	ctx := context.Background()
	if request.Verb == "run" {
		cmd := c.lab.Command(ctx, request.Args[0], request.Args[1:]...)
		*reply = Invocation{Path: cmd.Path, Args: cmd.Args, Env: cmd.Env[len(os.Environ()):]}
		return cmd.Err
	}
	number, err := strconv.Atoi(strings.TrimPrefix(request.Node, "node"))
	if err != nil || number < 1 || number > len(c.lab.Nodes) {
		return fmt.Errorf("there is no node %s: this lab has %d", request.Node, len(c.lab.Nodes))
	}
	switch node := c.lab.Nodes[number-1]; request.Verb {
	case "on":
		cmd := node.Command(ctx, request.Args[0], request.Args[1:]...)
		*reply = Invocation{Path: cmd.Path, Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir}
		return cmd.Err
	case "kubelet stop":
		return node.StopKubelet(ctx)
	case "kubelet start":
		return node.StartKubelet(ctx)
	case "reboot":
		return node.Reboot(ctx)
	case "load":
		return node.LoadImage(ctx, request.Args[0])
	}
	return fmt.Errorf("cannot %q: see lab --help", request.Verb)
}

// send passes a request to the running lab, and becomes the program that it answers with, if any.
func send(ctx context.Context, request Request) error {
	conn, err := connect(ctx)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var invocation Invocation
	if err := rpc.NewClient(conn).Call("Control.Do", request, &invocation); err != nil || invocation.Path == "" {
		return err
	}
	if invocation.Dir != "" {
		os.Clearenv()
		if err := os.Chdir(invocation.Dir); err != nil {
			return err
		}
	}
	for _, variable := range invocation.Env {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return syscall.Exec(invocation.Path, invocation.Args, os.Environ())
}

func connect(ctx context.Context) (net.Conn, error) {
	dirs, err := lab.Dirs()
	if dir := os.Getenv("SWAB_LAB"); dir != "" {
		dirs = []string{dir}
	} else if err != nil {
		return nil, err
	}
	var last net.Conn
	var answering []string
	for _, dir := range dirs {
		if conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(dir, controlSocket)); err == nil {
			last, answering = conn, append(answering, dir)
		}
	}
	switch len(answering) {
	case 0:
		return nil, errors.New(`no lab is up for this user: start one with "lab up"`)
	case 1:
		return last, nil
	}
	return nil, fmt.Errorf("several labs are up: set SWAB_LAB to one of %s", strings.Join(answering, ", "))
}
