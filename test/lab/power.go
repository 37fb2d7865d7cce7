package lab

import (
	"context"
	"fmt"
	"os"
)

// Reboot cuts the node's power and starts it again with its disk. Processes, mounts, cgroups,
// network links and /run are lost. A stopped kubelet stays stopped; a running one comes back,
// and Reboot waits for it to report the node Ready unless the control plane is stopped.
func (n *Node) Reboot(ctx context.Context) error {
	return n.operate(ctx, func(ctx context.Context) error {
		hadKubelet := running(n.kubelet)
		if err := n.hardware.powerOff(); err != nil {
			return err
		}
		n.kubelet, n.runtime = nil, nil
		if err := n.powerOn(ctx); err != nil || !hadKubelet {
			return err
		}
		if err := n.startKubelet(ctx); err != nil || n.lab.apiServer.pid() == 0 || n.lab.etcd.pid() == 0 {
			return err
		}
		return n.awaitReady(ctx)
	})
}

// install takes a new node as far as it can go without an API server.
func (n *Node) install(ctx context.Context) error {
	// Whoever can reach the node's socket is root on it.
	if err := os.MkdirAll(n.dir, 0o700); err != nil {
		return err
	}
	if err := n.hardware.install(ctx); err != nil {
		return err
	}
	if err := n.powerOn(ctx); err != nil {
		return err
	}
	return n.LoadImage(ctx, n.lab.path(imageFile))
}

func (n *Node) powerOn(ctx context.Context) error {
	if err := n.hardware.powerOn(ctx); err != nil {
		return fmt.Errorf("boot %s: %w", n.Name, err)
	}
	return n.startRuntime(ctx)
}
