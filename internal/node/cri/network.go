//go:build linux

package cri

import (
	"context"
	"encoding/json"

	"google.golang.org/grpc/codes"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Network is a runtime's CNI set-up. Only containerd tells; for the others it is empty.
type Network struct {
	ConfigDir string
	// Config is the JSON of the network that pods are wired to, if one is loaded.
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
