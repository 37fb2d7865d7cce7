package cri

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node/state"
)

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
