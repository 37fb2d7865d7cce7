// Package cri is the container runtime's view of a node.
package cri

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
)

// maxReply is far above what runtimes send by default, so that only their own limit applies.
const maxReply = 256 << 20

// Client talks to one runtime.
type Client struct {
	// Socket is the path that the runtime listens on.
	Socket string
	// Name is what the runtime calls itself, such as "containerd".
	Name string
	// PID is the process that listens, or 0 if it is outside this PID namespace.
	PID int

	conn    *grpc.ClientConn
	service runtimeapi.RuntimeServiceClient
	limit   time.Duration
	seed    maphash.Seed
}

// Connect returns once the runtime has answered. Each call is given up after the limit.
func Connect(ctx context.Context, socket string, limit time.Duration) (*Client, error) {
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", socket)
	}
	probe, err := dial(ctx, "")
	if err != nil {
		return nil, err
	}
	pid, err := host.PeerPID(probe.(*net.UnixConn))
	if err := errors.Join(err, probe.Close()); err != nil {
		return nil, err
	}
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(dial),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReply)),
		grpc.WithUnaryInterceptor(limitCalls(limit)))
	if err != nil {
		return nil, err
	}
	client := &Client{Socket: socket, PID: pid, conn: conn, service: runtimeapi.NewRuntimeServiceClient(conn), limit: limit, seed: maphash.MakeSeed()}
	version, err := client.service.Version(ctx, &runtimeapi.VersionRequest{})
	if err != nil {
		client.Close()
		return nil, fmt.Errorf("%s: %w", socket, err)
	}
	client.Name = version.GetRuntimeName()
	return client, nil
}

// Close drops the connection.
func (c *Client) Close() { _ = c.conn.Close() }

// RemoveSandbox stops a sandbox and then removes it. Both kill whatever runs in it, with no grace.
func (c *Client) RemoveSandbox(ctx context.Context, id string) error {
	_, err := c.service.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: id})
	switch {
	case err == nil, hasCode(err, codes.NotFound):
		// "Not found" can also be about a part of the sandbox, so the removal is sent regardless. It is idempotent.
	case hasCode(err, codes.Unknown), hasCode(err, codes.FailedPrecondition):
		return fmt.Errorf("%w: %w", state.ErrStopRefused, err)
	default:
		return fmt.Errorf("stop: %w", err)
	}
	if _, err := c.service.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: id}); err != nil {
		return fmt.Errorf("remove: %w", err)
	}
	return nil
}

// callError is the runtime's own words, without gRPC's framing.
type callError struct {
	code    codes.Code
	message string
}

func (e *callError) Error() string { return e.message }

func hasCode(err error, code codes.Code) bool {
	call, ok := errors.AsType[*callError](err)
	return ok && call.code == code
}

func limitCalls(limit time.Duration) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		started := time.Now()
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		err := invoke(ctx, method, request, reply, conn, options...)
		if err == nil {
			return nil
		}
		if deadline, _ := ctx.Deadline(); !time.Now().Before(deadline) {
			return fmt.Errorf("no answer within %s", time.Since(started).Round(100*time.Millisecond))
		}
		failure := status.Convert(err)
		return &callError{code: failure.Code(), message: failure.Message()}
	}
}
