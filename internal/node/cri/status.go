//go:build linux

package cri

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// ErrNoSandbox says that the runtime no longer has the sandbox.
var ErrNoSandbox = errors.New("no such sandbox")

// Status is the current state of one sandbox, with the details that only some runtimes give.
type Status struct {
	Ready       bool
	HostNetwork bool
	// PID is the sandbox's own process, or 0 if it has none or the runtime does not say.
	PID int
	// NetworkPin is the file that holds its network namespace, or empty if the runtime does not say.
	NetworkPin string
	// NetworkClosed is set if the runtime says that it has let go of that namespace.
	NetworkClosed bool
}

// verboseInfo is the union of what containerd 1.x, containerd 2.x and CRI-O put in a verbose status.
type verboseInfo struct {
	PID                int  `json:"pid"`
	NetNamespaceClosed bool `json:"netNamespaceClosed"`
	RuntimeSpec        struct {
		Linux struct {
			Namespaces []struct {
				Type string `json:"type"`
				Path string `json:"path"`
			} `json:"namespaces"`
		} `json:"linux"`
	} `json:"runtimeSpec"`
	SandboxMetadata struct {
		Metadata struct {
			NetNSPath string
		}
	} `json:"sandboxMetadata"`
}

// Status asks about one sandbox.
func (c *Client) Status(ctx context.Context, id string) (Status, error) {
	reply, err := c.service.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: id, Verbose: true})
	if err != nil {
		// "Not found" can also be about the sandbox's task or its shim, and not every runtime uses that code.
		if left, listErr := c.sandboxes(ctx, &runtimeapi.PodSandboxFilter{Id: id}); listErr == nil && len(left) == 0 {
			return Status{}, ErrNoSandbox
		}
		return c.plainStatus(ctx, id, err)
	}
	return statusFrom(reply)
}

// plainStatus serves a sandbox so damaged that the runtime cannot find the parts which a verbose status describes.
func (c *Client) plainStatus(ctx context.Context, id string, verboseErr error) (Status, error) {
	if hasCode(verboseErr, codes.NotFound) {
		if reply, err := c.service.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: id}); err == nil {
			return statusFrom(reply)
		}
	}
	return Status{}, fmt.Errorf("sandbox status: %w", verboseErr)
}

func statusFrom(reply *runtimeapi.PodSandboxStatusResponse) (Status, error) {
	status := Status{
		Ready:       reply.GetStatus().GetState() != runtimeapi.PodSandboxState_SANDBOX_NOTREADY,
		HostNetwork: reply.GetStatus().GetLinux().GetNamespaces().GetOptions().GetNetwork() == runtimeapi.NamespaceMode_NODE,
	}
	encoded := reply.GetInfo()["info"]
	if encoded == "" {
		return status, nil
	}
	var info verboseInfo
	if err := json.Unmarshal([]byte(encoded), &info); err != nil {
		return Status{}, fmt.Errorf("sandbox status: %w", err)
	}
	// After the sandbox has stopped, its process id may be another's.
	if status.Ready {
		status.PID = info.PID
	}
	status.NetworkClosed = info.NetNamespaceClosed
	status.NetworkPin = info.SandboxMetadata.Metadata.NetNSPath
	for _, namespace := range info.RuntimeSpec.Linux.Namespaces {
		if namespace.Type == "network" && namespace.Path != "" {
			status.NetworkPin = namespace.Path
		}
	}
	return status, nil
}
