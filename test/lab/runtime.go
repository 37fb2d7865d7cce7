package lab

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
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
		conn, err := n.DialRuntime()
		if err != nil {
			return err
		}
		_, err = runtimeapi.NewRuntimeServiceClient(conn).ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
		return errors.Join(err, conn.Close())
	})
}

// DialRuntime connects to the node's runtime, and soon does so again after a restart.
func (n *Node) DialRuntime() (*grpc.ClientConn, error) {
	dial := func(ctx context.Context, _ string) (net.Conn, error) { return n.Dial(ctx, "unix", n.Socket()) }
	quickly := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Second / 2, MaxDelay: time.Second / 2}, MinConnectTimeout: time.Minute}
	return grpc.NewClient("passthrough:runtime", grpc.WithContextDialer(dial), grpc.WithConnectParams(quickly), grpc.WithTransportCredentials(insecure.NewCredentials()))
}
