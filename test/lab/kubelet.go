package lab

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// StopKubelet stops the kubelet and returns once it is gone.
func (n *Node) StopKubelet(ctx context.Context) error {
	return n.operate(ctx, func(ctx context.Context) error {
		if !running(n.kubelet) {
			return nil
		}
		return n.kubelet.Stop(ctx)
	})
}

// StartKubelet starts the kubelet, unless it is running, and returns once it is healthy.
// It needs the runtime.
func (n *Node) StartKubelet(ctx context.Context) error { return n.operate(ctx, n.startKubelet) }

func (n *Node) startKubelet(ctx context.Context) (err error) {
	if !running(n.kubelet) {
		if n.kubelet, err = n.hardware.launch(ctx, "kubelet"); err != nil {
			return err
		}
	}
	return n.awaitKubelet(ctx, "be healthy", answers(&http.Transport{DialContext: n.Dial}, "http://127.0.0.1:10248/healthz"))
}

func (n *Node) join(ctx context.Context) error {
	if err := n.startKubelet(ctx); err != nil {
		return err
	}
	if err := n.awaitReady(ctx); err != nil {
		return err
	}
	// The controller manager would hand out ranges in the order of arrival.
	patch := fmt.Appendf(nil, `{"spec": {"podCIDR": %[1]q, "podCIDRs": [%[1]q]}}`, n.PodCIDR)
	_, err := n.lab.Client.CoreV1().Nodes().Patch(ctx, n.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func (n *Node) awaitReady(ctx context.Context) error {
	bootID, err := n.ReadFile(ctx, "/proc/sys/kernel/random/boot_id")
	if err != nil {
		return err
	}
	return n.awaitKubelet(ctx, "report the node Ready", func(ctx context.Context) error {
		node, err := n.lab.Client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return checkReady(node, strings.TrimSpace(string(bootID)))
	})
}

func checkReady(node *corev1.Node, bootID string) error {
	i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	if i < 0 || node.Status.NodeInfo.BootID != bootID {
		return errors.New("it has not reported since the boot")
	}
	if ready := node.Status.Conditions[i]; ready.Status != corev1.ConditionTrue {
		return errors.New(ready.Message)
	}
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable {
			return fmt.Errorf("the controller manager has not lifted the taint %s", taint.ToString())
		}
	}
	return nil
}

func (n *Node) awaitKubelet(ctx context.Context, to string, check func(context.Context) error) error {
	kubelet := watched{log: n.KubeletLog(), done: n.kubelet.Done()}
	return kubelet.await(ctx, "the kubelet on "+n.Name+" to "+to, check)
}
