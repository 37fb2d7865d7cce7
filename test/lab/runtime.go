package lab

import (
	"context"
	"errors"
	"os"
)

// RuntimeSocket is where containerd listens on a node.
const RuntimeSocket = "/run/containerd/containerd.sock"

// Socket is where the node's runtime listens.
func (n *Node) Socket() string {
	if CRIO() {
		return CRIOSocket
	}
	return RuntimeSocket
}

func runtimeProgram() string {
	if CRIO() {
		return "crio"
	}
	return "containerd"
}

var errNoRuntime = errors.New("the runtime is not running")

// StopRuntime stops the runtime and returns once it is gone. Containers keep running.
func (n *Node) StopRuntime(ctx context.Context) error {
	return n.operate(ctx, func(ctx context.Context) error {
		if !running(n.runtime) {
			return nil
		}
		return n.runtime.Stop(ctx)
	})
}

// StartRuntime starts the runtime, unless it is running, and returns once it answers over CRI.
func (n *Node) StartRuntime(ctx context.Context) error { return n.operate(ctx, n.startRuntime) }

// FreezeRuntime suspends the runtime, so that calls to it hang.
func (n *Node) FreezeRuntime() error {
	return n.operate(context.Background(), func(context.Context) error {
		if !running(n.runtime) {
			return errNoRuntime
		}
		return n.runtime.Freeze()
	})
}

// ThawRuntime undoes FreezeRuntime.
func (n *Node) ThawRuntime() error {
	return n.operate(context.Background(), func(context.Context) error {
		if !running(n.runtime) {
			return errNoRuntime
		}
		return n.runtime.Thaw()
	})
}

// LoadImage imports an image archive from any path on this machine.
func (n *Node) LoadImage(ctx context.Context, tar string) error {
	file, err := os.Open(tar)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if CRIO() {
		return n.loadIntoCRIO(ctx, file)
	}
	cmd := n.Command(ctx, "ctr", "--namespace=k8s.io", "images", "import", "-")
	cmd.Stdin = file
	_, err = n.output(cmd)
	return err
}

func (n *Node) startRuntime(ctx context.Context) (err error) {
	if !running(n.runtime) {
		if n.runtime, err = n.hardware.launch(ctx, runtimeProgram()); err != nil {
			return err
		}
	}
	runtime := watched{log: n.RuntimeLog(), done: n.runtime.Done()}
	return runtime.await(ctx, runtimeProgram()+" on "+n.Name, func(ctx context.Context) error {
		// crictl is slow to give up on a socket that is not there yet.
		conn, err := n.Dial(ctx, "unix", n.Socket())
		if err != nil {
			return err
		}
		_, err = n.Run(ctx, "crictl", "pods", "--quiet")
		return errors.Join(err, conn.Close())
	})
}
