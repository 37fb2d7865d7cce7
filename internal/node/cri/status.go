package cri

import (
	"context"
	"encoding/json"
	"fmt"

	"google.golang.org/grpc/codes"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/internal/node/state"
)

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
func (c *Client) Status(ctx context.Context, id string) (state.SandboxStatus, error) {
	reply, err := c.service.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: id, Verbose: true})
	if err != nil {
		// "Not found" can also be about the sandbox's task or its shim, and not every runtime uses that code.
		if left, listErr := c.sandboxes(ctx, &runtimeapi.PodSandboxFilter{Id: id}); listErr == nil && len(left) == 0 {
			return state.SandboxStatus{}, state.ErrNoSandbox
		}
		return c.plainStatus(ctx, id, err)
	}
	return statusFrom(reply)
}

// plainStatus serves a sandbox so damaged that the runtime cannot find the parts which a verbose status describes.
func (c *Client) plainStatus(ctx context.Context, id string, verboseErr error) (state.SandboxStatus, error) {
	if hasCode(verboseErr, codes.NotFound) {
		if reply, err := c.service.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: id}); err == nil {
			return statusFrom(reply)
		}
	}
	return state.SandboxStatus{}, fmt.Errorf("sandbox status: %w", verboseErr)
}

func statusFrom(reply *runtimeapi.PodSandboxStatusResponse) (state.SandboxStatus, error) {
	status := state.SandboxStatus{
		Ready:       reply.GetStatus().GetState() != runtimeapi.PodSandboxState_SANDBOX_NOTREADY,
		HostNetwork: reply.GetStatus().GetLinux().GetNamespaces().GetOptions().GetNetwork() == runtimeapi.NamespaceMode_NODE,
	}
	encoded := reply.GetInfo()["info"]
	if encoded == "" {
		return status, nil
	}
	var info verboseInfo
	if err := json.Unmarshal([]byte(encoded), &info); err != nil {
		return state.SandboxStatus{}, fmt.Errorf("sandbox status: %w", err)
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

// Network is a runtime's CNI set-up. Only containerd tells; for the others it is empty.
type Network struct {
	ConfigDir string
	// Config is the JSON of the network that pods are attached to, if one is loaded.
	Config string
}

// Network asks the runtime about its CNI set-up.
func (c *Client) Network(ctx context.Context) (Network, error) {
	reply, err := c.service.Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	encoded := reply.GetInfo()["cniconfig"]
	if hasCode(err, codes.Unimplemented) {
		return Network{}, nil
	}
	if encoded == "" {
		return Network{}, err
	}
	var loaded struct {
		PluginConfDir string
		Networks      []struct {
			IFName string
			Config struct{ Source string }
		}
	}
	if err := json.Unmarshal([]byte(encoded), &loaded); err != nil {
		return Network{}, err
	}
	for _, network := range loaded.Networks {
		if network.IFName != "lo" {
			return Network{ConfigDir: loaded.PluginConfDir, Config: network.Config.Source}, nil
		}
	}
	return Network{ConfigDir: loaded.PluginConfDir}, nil
}
