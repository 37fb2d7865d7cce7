//go:build linux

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
)

// Inventory is everything that the runtime holds.
type Inventory struct {
	Sandboxes  []Sandbox
	Containers []Container
	// Partial is set when sandboxes may be missing, and says why. Absence then proves nothing.
	Partial error
}

// Inventory lists sandboxes and then containers. If the sandboxes do not fit in a reply, they are asked
// for pod by pod, for the pods that guessPods or anything in the runtime names.
func (c *Client) Inventory(ctx context.Context, guessPods func() []string) (Inventory, error) {
	inventory, err := c.Sandboxes(ctx, guessPods)
	if err != nil {
		return Inventory{}, err
	}
	inventory.Containers, err = c.containers(ctx, nil)
	if tooLarge(err) {
		inventory.Containers, err = c.ContainersOf(ctx, inventory.Sandboxes)
	}
	if err != nil {
		return Inventory{}, fmt.Errorf("listing containers: %w", err)
	}
	return inventory, nil
}

// Sandboxes is Inventory without the containers.
func (c *Client) Sandboxes(ctx context.Context, guessPods func() []string) (Inventory, error) {
	var inventory Inventory
	var err error
	inventory.Sandboxes, err = c.sandboxes(ctx, nil)
	if tooLarge(err) {
		inventory, err = c.sandboxesInParts(ctx, guessPods)
	}
	if err != nil {
		return Inventory{}, fmt.Errorf("listing sandboxes: %w", err)
	}
	return inventory, nil
}

func (c *Client) sandboxesInParts(ctx context.Context, guessPods func() []string) (Inventory, error) {
	var inventory Inventory
	found := map[string]Sandbox{}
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
	for _, state := range []runtimeapi.PodSandboxState{runtimeapi.PodSandboxState_SANDBOX_READY, runtimeapi.PodSandboxState_SANDBOX_NOTREADY} {
		if err := collect(&runtimeapi.PodSandboxFilter{State: &runtimeapi.PodSandboxStateValue{State: state}}); err != nil {
			return Inventory{}, err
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
				return Inventory{}, err
			}
		}
	}
	inventory.Sandboxes = slices.Collect(maps.Values(found))
	return inventory, nil
}

// ContainersOf lists the containers of these sandboxes.
func (c *Client) ContainersOf(ctx context.Context, sandboxes []Sandbox) ([]Container, error) {
	var all []Container
	for _, s := range sandboxes {
		containers, err := c.containers(ctx, &runtimeapi.ContainerFilter{PodSandboxId: s.ID})
		if err != nil {
			return nil, err
		}
		all = append(all, containers...)
	}
	return all, nil
}

func (c *Client) sandboxes(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]Sandbox, error) {
	reply, err := c.service.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{Filter: filter})
	sandboxes := make([]Sandbox, len(reply.GetItems()))
	for i, item := range reply.GetItems() {
		sandboxes[i] = sandboxFrom(item)
	}
	return sandboxes, err
}

func (c *Client) containers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]Container, error) {
	reply, err := c.service.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: filter})
	containers := make([]Container, len(reply.GetContainers()))
	for i, item := range reply.GetContainers() {
		containers[i] = containerFrom(item)
	}
	return containers, err
}

func podFilter(uid string) *runtimeapi.PodSandboxFilter {
	return &runtimeapi.PodSandboxFilter{LabelSelector: map[string]string{podUIDLabel: uid}}
}

func tooLarge(err error) bool { return hasCode(err, codes.ResourceExhausted) }
