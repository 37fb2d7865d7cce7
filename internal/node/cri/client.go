// Package cri is the container runtime's view of a node.
package cri

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/internal/kube/object"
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
	Name, Version string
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
	client.Name, client.Version = version.GetRuntimeName(), version.GetRuntimeVersion()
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

// Inventory lists sandboxes and then containers. If the sandboxes do not fit in a reply, they are asked
// for pod by pod, for the pods that guessPods or anything in the runtime names.
func (c *Client) Inventory(ctx context.Context, guessPods func() []string) (state.Inventory, error) {
	inventory, err := c.Sandboxes(ctx, guessPods)
	if err != nil {
		return state.Inventory{}, err
	}
	inventory.Containers, err = c.containers(ctx, nil)
	if tooLarge(err) {
		inventory.Containers, err = c.ContainersOf(ctx, inventory.Sandboxes)
	}
	if err != nil {
		return state.Inventory{}, fmt.Errorf("listing containers: %w", err)
	}
	return inventory, nil
}

// Sandboxes is Inventory without the containers.
func (c *Client) Sandboxes(ctx context.Context, guessPods func() []string) (state.Inventory, error) {
	var inventory state.Inventory
	var err error
	inventory.Sandboxes, err = c.sandboxes(ctx, nil)
	if tooLarge(err) {
		inventory, err = c.sandboxesInParts(ctx, guessPods)
	}
	if err != nil {
		return state.Inventory{}, fmt.Errorf("listing sandboxes: %w", err)
	}
	return inventory, nil
}

func (c *Client) sandboxesInParts(ctx context.Context, guessPods func() []string) (state.Inventory, error) {
	var inventory state.Inventory
	found := map[string]state.Sandbox{}
	collect := func(filter *runtimeapi.PodSandboxFilter) error {
		sandboxes, err := c.sandboxes(ctx, filter)
		for _, s := range sandboxes {
			found[s.ID] = s
		}
		if tooLarge(err) {
			inventory.Partial = fmt.Errorf("the list of sandboxes is too large for the runtime to send: %w", err)
			return nil
		}
		return err
	}
	// Ready comes first: a sandbox only ever turns from ready to not ready, so none slips between the two.
	for _, wanted := range []runtimeapi.PodSandboxState{runtimeapi.PodSandboxState_SANDBOX_READY, runtimeapi.PodSandboxState_SANDBOX_NOTREADY} {
		if err := collect(&runtimeapi.PodSandboxFilter{State: &runtimeapi.PodSandboxStateValue{State: wanted}}); err != nil {
			return state.Inventory{}, err
		}
	}
	if inventory.Partial != nil {
		pods := guessPods()
		for _, s := range found {
			pods = append(pods, s.PodUID)
		}
		// These only add guesses, so a failure costs nothing.
		containers, _ := c.containers(ctx, nil)
		for _, container := range containers {
			pods = append(pods, container.PodUID)
		}
		// There may be time for only some. Each client has its own order, so that later passes reach the others.
		slices.SortFunc(pods, func(a, b string) int { return cmp.Compare(maphash.String(c.seed, a), maphash.String(c.seed, b)) })
		deadline := time.Now().Add(c.limit / 4)
		for _, uid := range slices.Compact(pods) {
			if time.Now().After(deadline) {
				break
			}
			if err := collect(podFilter(uid)); err != nil {
				return state.Inventory{}, err
			}
		}
	}
	inventory.Sandboxes = slices.Collect(maps.Values(found))
	return inventory, nil
}

// ContainersOf lists the containers of these sandboxes.
func (c *Client) ContainersOf(ctx context.Context, sandboxes []state.Sandbox) ([]state.Container, error) {
	var all []state.Container
	for _, s := range sandboxes {
		containers, err := c.containers(ctx, &runtimeapi.ContainerFilter{PodSandboxId: s.ID})
		if err != nil {
			return nil, err
		}
		all = append(all, containers...)
	}
	return all, nil
}

func (c *Client) sandboxes(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]state.Sandbox, error) {
	reply, err := c.service.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{Filter: filter})
	sandboxes := make([]state.Sandbox, len(reply.GetItems()))
	for i, item := range reply.GetItems() {
		sandboxes[i] = sandboxFrom(item)
	}
	return sandboxes, err
}

func (c *Client) containers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]state.Container, error) {
	reply, err := c.service.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: filter})
	containers := make([]state.Container, len(reply.GetContainers()))
	for i, item := range reply.GetContainers() {
		containers[i] = containerFrom(item)
	}
	return containers, err
}

func podFilter(uid string) *runtimeapi.PodSandboxFilter {
	return &runtimeapi.PodSandboxFilter{LabelSelector: map[string]string{podUIDLabel: uid}}
}

func tooLarge(err error) bool { return hasCode(err, codes.ResourceExhausted) }

// What the kubelet writes on the things that it makes.
const (
	podUIDLabel      = "io.kubernetes.pod.uid"
	sourceAnnotation = "kubernetes.io/config.source"
)

func sandboxFrom(s *runtimeapi.PodSandbox) state.Sandbox {
	meta, source := s.GetMetadata(), s.GetAnnotations()[sourceAnnotation]
	return state.Sandbox{
		ID:        s.GetId(),
		PodUID:    meta.GetUid(),
		Pod:       meta.GetNamespace() + "/" + meta.GetName(),
		Attempt:   meta.GetAttempt(),
		Created:   time.Unix(0, s.GetCreatedAt()),
		Ready:     s.GetState() != runtimeapi.PodSandboxState_SANDBOX_NOTREADY,
		ByKubelet: meta.GetUid() != "" && (source != "" || s.GetLabels()[podUIDLabel] == meta.GetUid()),
		Source:    source,
		OptedOut:  object.OptedOut(s),
		Handler:   s.GetRuntimeHandler(),
	}
}

func containerFrom(c *runtimeapi.Container) state.Container {
	return state.Container{
		ID:        c.GetId(),
		SandboxID: c.GetPodSandboxId(),
		PodUID:    c.GetLabels()[podUIDLabel],
		Name:      c.GetMetadata().GetName(),
		Exited:    c.GetState() == runtimeapi.ContainerState_CONTAINER_EXITED,
	}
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

// Status asks about one sandbox. If only the details cannot be read, it gives the rest together with the error.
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
		return status, fmt.Errorf("the details in the sandbox's status have a shape that swab does not know: %w", err)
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
		if (namespace.Type == "ipc" || namespace.Type == "uts") && namespace.Path != "" {
			status.OtherPin = namespace.Path
		}
	}
	return status, nil
}

// Network is a runtime's CNI set-up. Only containerd tells; for the others it is empty.
type Network struct {
	ConfigDir  string
	PluginDirs []string
	// Config is the JSON of the network that pods are attached to, if one is loaded.
	Config string
	// HandlerDirs has the configuration directory of each runtime handler that does not use ConfigDir.
	HandlerDirs map[string]string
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
		PluginDirs    []string
		Networks      []struct {
			IFName string
			Config struct{ Source string }
		}
	}
	if err := json.Unmarshal([]byte(encoded), &loaded); err != nil {
		return Network{}, err
	}
	found := Network{ConfigDir: loaded.PluginConfDir, PluginDirs: loaded.PluginDirs}
	for _, network := range loaded.Networks {
		if network.IFName != "lo" {
			found.Config = network.Config.Source
			break
		}
	}
	found.HandlerDirs, err = handlerDirs(reply.GetInfo()["config"], found.ConfigDir)
	return found, err
}

// handlerDirs reads containerd's own configuration.
func handlerDirs(encoded, defaultDir string) (map[string]string, error) {
	var config struct {
		Containerd struct {
			Runtimes map[string]struct{ CNIConfDir string }
		}
	}
	if err := json.Unmarshal([]byte(cmp.Or(encoded, "{}")), &config); err != nil {
		return nil, fmt.Errorf("reading its runtime handlers: %w", err)
	}
	dirs := map[string]string{}
	for name, handler := range config.Containerd.Runtimes {
		if handler.CNIConfDir != "" && filepath.Clean(handler.CNIConfDir) != filepath.Clean(defaultDir) {
			dirs[name] = handler.CNIConfDir
		}
	}
	return dirs, nil
}
