package main

import (
	"context"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/swab-gc/swab/test/lab"
)

const controlSocket = "control/socket"

// Control is what "lab up" does for the other commands, over net/rpc.
type Control struct{ lab *lab.Lab }

// Order is one such command.
type Order struct {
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

// Do carries out an order. For "run" and "on" it only says how, since the client has the terminal.
func (c *Control) Do(order Order, reply *Invocation) error {
	ctx := context.Background()
	if order.Verb == "run" {
		cmd := c.lab.Command(ctx, order.Args[0], order.Args[1:]...)
		*reply = Invocation{Path: cmd.Path, Args: cmd.Args, Env: cmd.Env[len(os.Environ()):]}
		return cmd.Err
	}
	number, err := strconv.Atoi(strings.TrimPrefix(order.Node, "node"))
	if err != nil || number < 1 || number > len(c.lab.Nodes) {
		return fmt.Errorf("there is no node %s: this lab has %d", order.Node, len(c.lab.Nodes))
	}
	switch node := c.lab.Nodes[number-1]; order.Verb {
	case "on":
		cmd := node.Command(ctx, order.Args[0], order.Args[1:]...)
		*reply = Invocation{Path: cmd.Path, Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir}
		return cmd.Err
	case "kubelet stop":
		return node.StopKubelet(ctx)
	case "kubelet start":
		return node.StartKubelet(ctx)
	case "reboot":
		return node.Reboot(ctx)
	case "load":
		return node.LoadImage(ctx, order.Args[0])
	}
	return fmt.Errorf("cannot %q: see lab --help", order.Verb)
}
