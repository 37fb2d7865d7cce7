//go:build linux

// Package node finds the Kubernetes node that this machine is, and asks its API server and runtime what lives on it.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/kubelet"
	"github.com/swab-gc/swab/internal/report"
)

// Options holds what the user stated. Whatever is empty is detected.
type Options struct {
	RuntimeEndpoint string
	KubeletRoot     string
	Name            string
	Kubeconfig      string
	// CallLimit bounds each call to the API server or the runtime.
	CallLimit time.Duration
	// BorrowKubelets lets a pod whose ServiceAccount is refused, as that of "kubectl debug" is, use the kubelet's credentials.
	BorrowKubelets bool
	// WithoutRuntime leaves Runtime nil, for one who only talks to the API server.
	WithoutRuntime bool
}

// Node is this machine, connected to its witnesses.
type Node struct {
	Name    string
	Kubelet kubelet.Setup
	Runtime *cri.Client
	// Borrowed is set if BorrowKubelets came into play.
	Borrowed bool

	api *apiServer
	// ownName is the name that the kubelet uses, or would if it started now.
	ownName string
}

// Open detects the node and connects to it. It moves the process into the kubelet's namespaces, or the
// runtime's while the kubelet is down, and for that it may start the program over.
func Open(ctx context.Context, options Options) (*Node, error) {
	return host.Bounded(ctx, 2*options.CallLimit, func(ctx context.Context) (*Node, error) { return open(ctx, options) })
}

func open(ctx context.Context, options Options) (*Node, error) {
	if os.Geteuid() != 0 {
		return nil, blind("node", errors.New("not running as root"), "run it with sudo, or in a privileged pod with hostPID")
	}
	if namespace, err := host.NamespaceAt("/proc/self/ns/mnt"); namespace == 0 {
		return nil, blind("node", cmp.Or(err, errors.New("the kernel does not tell namespaces apart")), "swab needs Linux 3.19 or later, with /proc mounted")
	}
	process, err := enterKubelet(options.KubeletRoot)
	if err != nil {
		return nil, err
	}
	n := &Node{}
	if n.Kubelet, err = kubelet.Detect(process, options.KubeletRoot); err != nil {
		return nil, blind("kubelet", err, "run this on a node (from a pod, with hostPID), and set --kubelet-root only to the kubelet's own --root-dir")
	}
	if err := n.chooseName(options.Name); err != nil {
		return nil, err
	}
	if !options.WithoutRuntime {
		if n.Runtime, err = connectRuntime(ctx, n.Kubelet, options); err == nil && process == nil {
			err = enterRuntime(n.Runtime)
		}
	}
	if err == nil {
		err = errors.Join(host.Settle(), n.connectAPI(ctx, options))
	}
	if err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// Close drops the connection to the runtime.
func (n *Node) Close() {
	if n.Runtime != nil {
		n.Runtime.Close()
	}
}

// Core is the client for the API server's core group.
func (n *Node) Core() corev1client.CoreV1Interface { return n.api.client }

const privilegeRemedy = "run it as root on the node itself, or in a privileged pod with hostPID"

// enterKubelet joins the kubelet. If that is down, it joins process 1 to find the node's files.
func enterKubelet(root string) (*host.Daemon, error) {
	process, err := kubelet.Running(root)
	if errors.Is(err, os.ErrPermission) {
		return nil, blind("kubelet", err, privilegeRemedy)
	}
	if err != nil {
		return nil, blind("kubelet", err, "choose one with --kubelet-root")
	}
	switch {
	case process != nil:
		err = host.Enter(process.PID)
	case !host.Entered():
		err = host.Enter(1)
	}
	if err != nil {
		return nil, blind("node", err, privilegeRemedy)
	}
	return process, nil
}

func enterRuntime(runtime *cri.Client) error {
	// With no kubelet in sight, this is the only proof that the node's processes are visible.
	if visible, _ := host.InOurPIDNamespace(runtime.PID); !visible {
		return blind("node", fmt.Errorf("the process behind %s is not seen in this PID namespace", runtime.Socket), privilegeRemedy)
	}
	if err := host.Enter(runtime.PID); err != nil {
		return blind("node", err, privilegeRemedy)
	}
	return nil
}

func (n *Node) chooseName(given string) error {
	stated := cmp.Or(n.Kubelet.NameOverride, n.Kubelet.CertifiedName)
	if given != "" && stated != "" && given != stated && given != n.Kubelet.CertifiedName {
		return blind("node", fmt.Errorf("this machine's kubelet is node %q, not %q", stated, given), "leave out --node-name, or run this on that node")
	}
	hostname, err := os.Hostname()
	if err != nil {
		return blind("node", err, "set --node-name")
	}
	n.ownName = cmp.Or(stated, strings.ToLower(hostname))
	n.Name = cmp.Or(given, n.ownName)
	return nil
}

func blind(source string, err error, remedy string) error {
	return &report.BlindError{Source: source, Err: err, Remedy: remedy}
}
