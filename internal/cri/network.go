//go:build linux

package cri

import (
	"context"
	"encoding/json"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Network is a runtime's CNI set-up. Only containerd tells; for the others it is empty.
type Network struct {
	PluginConfDir string
}

// Network asks the runtime about its CNI set-up.
func (c *Client) Network(ctx context.Context) (Network, error) {
	var network Network
	reply, err := c.service.Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	if encoded := reply.GetInfo()["cniconfig"]; encoded != "" {
		err = json.Unmarshal([]byte(encoded), &network)
	}
	return network, err
}
