//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/node/kubelet"
)

const runtimeRemedy = "start or restart the container runtime; 'crictl pods' should answer"

func connectRuntime(ctx context.Context, setup kubelet.Setup, options Options) (*cri.Client, error) {
	given := kubelet.SocketPath(options.RuntimeEndpoint)
	if given != "" && setup.Socket != "" && !kubelet.SamePath(given, setup.Socket) {
		return nil, blind("runtime", fmt.Errorf("this kubelet's runtime is at %s, not %s", setup.Socket, given), "leave out --runtime-endpoint")
	}
	socket := cmp.Or(given, setup.Socket)
	if _, err := os.Stat(setup.UsualSocket); socket == "" && err == nil {
		socket = setup.UsualSocket
	}
	if socket == "" {
		return probeRuntimes(ctx, kubelet.Sockets(), options.CallLimit)
	}
	client, err := cri.Connect(ctx, socket, options.CallLimit)
	if err != nil {
		return nil, blind("runtime", err, runtimeRemedy)
	}
	return client, nil
}

// probeRuntimes takes the one usual socket that serves CRI. Docker's own containerd does not.
func probeRuntimes(ctx context.Context, sockets []string, limit time.Duration) (*cri.Client, error) {
	var live []*cri.Client
	failure := errors.New("the kubelet's files name no socket, and none is in a usual place")
	for _, socket := range sockets {
		if slices.ContainsFunc(live, func(c *cri.Client) bool { return kubelet.SamePath(c.Socket, socket) }) {
			continue
		}
		if client, err := cri.Connect(ctx, socket, limit); err == nil {
			live = append(live, client)
		} else if !errors.Is(err, os.ErrNotExist) {
			failure = err
		}
	}
	switch len(live) {
	case 0:
		return nil, blind("runtime", failure, "start the container runtime, or name its socket with --runtime-endpoint")
	case 1:
		return live[0], nil
	}
	for _, client := range live {
		client.Close()
	}
	return nil, blind("runtime", fmt.Errorf("both %s and %s answer, and the kubelet's files name neither", live[0].Socket, live[1].Socket),
		"name the kubelet's with --runtime-endpoint")
}
