// Package node finds the Kubernetes node that this machine is, and asks its API server and runtime what lives on it.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/kubelet"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/node/sweep"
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
	// KubeletFallback lets a pod whose ServiceAccount is refused, as that of "kubectl debug" is, use the kubelet's credentials.
	KubeletFallback bool
	// WithoutRuntime leaves Runtime nil, for one who only talks to the API server.
	WithoutRuntime bool
}

// Node is this machine, connected to its API server and its runtime.
type Node struct {
	Name    string
	Kubelet state.Kubelet
	Runtime *cri.Client
	// RuntimeRoot has the CNI's files and the network namespaces. It is nil unless the kubelet has mounts of its own, as on Talos.
	RuntimeRoot *host.Root
	// UsedKubeletFallback is set if KubeletFallback was needed.
	UsedKubeletFallback bool

	api *apiServer
	// ownName is the name that the kubelet uses, or would if it started now.
	ownName string
}

// Open detects the node and connects to it. It moves the process into the kubelet's namespaces, or the
// runtime's while the kubelet is down, and for that it may start the program over.
func Open(ctx context.Context, options Options) (*Node, error) {
	n, err := host.Bounded(ctx, host.Call{Group: "node", Name: "detect"}, 2*options.CallLimit, func(ctx context.Context) (*Node, error) { return open(ctx, options) })
	if errors.Is(err, host.ErrHung) {
		err = unseen("node", fmt.Errorf("reading the kubelet's files: %w", err), "check the file systems that hold the kubelet's root directory and its configuration")
	}
	return n, err
}

func open(ctx context.Context, options Options) (*Node, error) {
	if runtime.GOOS != "linux" {
		return nil, unseen("node", errors.New("this machine does not run Linux"), "run it on a node, or give scan or sweep a node's name with --node")
	}
	if os.Geteuid() != 0 {
		return nil, unseen("node", errors.New("not running as root"), "run it with sudo, or in a privileged pod with hostPID; from another machine, give scan or sweep a node's name with --node")
	}
	if namespace, err := host.NamespaceAt("/proc/self/ns/mnt"); namespace == 0 {
		return nil, unseen("node", cmp.Or(err, errors.New("the kernel does not tell namespaces apart")), "swab needs Linux 3.19 or later, with /proc mounted")
	}
	process, err := enterKubelet(options.KubeletRoot)
	if err != nil {
		return nil, err
	}
	n := &Node{}
	if n.Kubelet, err = kubelet.Detect(process, options.KubeletRoot); err != nil {
		return nil, unseen("kubelet", err, "run this on a node (from a pod, with hostPID), and set --kubelet-root only to the kubelet's own --root-dir")
	}
	if err := n.chooseName(options.Name); err != nil {
		return nil, err
	}
	if !options.WithoutRuntime {
		if n.Runtime, err = connectRuntime(ctx, n.Kubelet, options); err == nil && process == nil {
			err = enterRuntime(n.Runtime)
		} else if err == nil {
			n.RuntimeRoot, err = rootOf(n.Runtime)
		}
	}
	if err == nil {
		err = errors.Join(host.ResetHops(), n.connectAPI(ctx, options))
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
	n.RuntimeRoot.Close()
}

// Core is the client for the API server's core group.
func (n *Node) Core() corev1client.CoreV1Interface { return n.api.client }

// Sweep makes one pass over the node.
func (n *Node) Sweep(ctx context.Context, options sweep.Options) report.Report {
	return sweep.Run(ctx, sweep.Node{
		Reader: n, Name: n.Name, Kubelet: n.Kubelet, Runtime: n.Runtime, RuntimeName: n.Runtime.Name, RuntimeSocket: n.Runtime.Socket,
		RuntimeVersion: n.Runtime.Version, RuntimeRoot: n.RuntimeRoot, DeleteHostPorts: n.deleteHostPorts,
		RuntimePID: n.Runtime.PID, Containerd: n.Runtime,
	}, options)
}

const privilegeRemedy = "run it as root on the node itself, or in a privileged pod with hostPID"

// enterKubelet joins the kubelet. If that is down, it joins process 1 to find the node's files.
func enterKubelet(root string) (*host.Daemon, error) {
	process, err := kubelet.Running(root)
	if errors.Is(err, os.ErrPermission) {
		return nil, unseen("kubelet", err, privilegeRemedy)
	}
	if err != nil {
		return nil, unseen("kubelet", err, "choose one with --kubelet-root")
	}
	switch {
	case process != nil:
		err = host.Enter(process.PID)
	case !host.Entered():
		err = host.Enter(1)
	}
	if err != nil {
		return nil, unseen("node", err, privilegeRemedy)
	}
	return process, nil
}

func enterRuntime(runtime *cri.Client) error {
	// With no kubelet in sight, this is the only proof that the node's processes are visible.
	if visible, _ := host.InOurPIDNamespace(runtime.PID); !visible {
		return unseen("node", fmt.Errorf("the process behind %s is not seen in this PID namespace", runtime.Socket), privilegeRemedy)
	}
	if err := host.Enter(runtime.PID); err != nil {
		return unseen("node", err, privilegeRemedy)
	}
	return nil
}

// rootOf makes do with the kubelet's files if the runtime's process is out of sight. A pass notices if the CNI's are not among them.
func rootOf(runtime *cri.Client) (*host.Root, error) {
	if runtime.PID == 0 {
		return nil, nil
	}
	root, err := host.RootOf(runtime.PID)
	if err != nil {
		return nil, unseen("runtime", fmt.Errorf("finding the files of the process behind %s: %w", runtime.Socket, err), runtimeRemedy)
	}
	return root, nil
}

func (n *Node) chooseName(given string) error {
	stated := cmp.Or(n.Kubelet.NameOverride, n.Kubelet.CertifiedName)
	if given != "" && stated != "" && given != stated && given != n.Kubelet.CertifiedName {
		return unseen("node", fmt.Errorf("this machine's kubelet is node %q, not %q", stated, given), "leave out --node-name, or run this on that node")
	}
	hostname, err := os.Hostname()
	if err != nil {
		return unseen("node", err, "set --node-name")
	}
	n.ownName = cmp.Or(stated, strings.ToLower(hostname))
	n.Name = cmp.Or(given, n.ownName)
	return nil
}

func unseen(source string, err error, remedy string) error {
	return &report.UnseenError{Source: source, Err: err, Remedy: remedy}
}

const runtimeRemedy = "start or restart the container runtime; 'crictl pods' should answer"

func connectRuntime(ctx context.Context, setup state.Kubelet, options Options) (*cri.Client, error) {
	given := kubelet.SocketPath(options.RuntimeEndpoint)
	if given != "" && setup.Socket != "" && !kubelet.SamePath(given, setup.Socket) {
		return nil, unseen("runtime", fmt.Errorf("this kubelet's runtime is at %s, not %s", setup.Socket, given), "leave out --runtime-endpoint")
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
		return nil, unseen("runtime", err, runtimeRemedy)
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
		return nil, unseen("runtime", failure, "start the container runtime, or name its socket with --runtime-endpoint")
	case 1:
		return live[0], nil
	}
	for _, client := range live {
		client.Close()
	}
	return nil, unseen("runtime", fmt.Errorf("both %s and %s answer, and the kubelet's files name neither", live[0].Socket, live[1].Socket),
		"name the kubelet's with --runtime-endpoint")
}
