package cri

import (
	"context"
	"fmt"
	"slices"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/internal/node/state"
)

// Images lists the images, and counts the containers of each.
func (c *Client) Images(ctx context.Context) ([]state.Image, error) {
	reply, err := runtimeapi.NewImageServiceClient(c.conn).ListImages(ctx, &runtimeapi.ListImagesRequest{})
	if err != nil {
		return nil, fmt.Errorf("listing images: %w", err)
	}
	containers, err := c.service.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
	if err != nil {
		return nil, fmt.Errorf("listing containers: %w", err)
	}
	images := make([]state.Image, len(reply.GetImages()))
	for i, item := range reply.GetImages() {
		images[i] = state.Image{ID: item.GetId(), Bytes: int64(item.GetSize()), Pinned: item.GetPinned()}
		names := slices.Concat(item.GetRepoTags(), item.GetRepoDigests())
		if len(names) > 0 {
			images[i].Name = names[0]
		}
		for _, container := range containers.GetContainers() {
			// Older runtimes give no image id, and their reference is either the id or a digest.
			if ref := container.GetImageRef(); container.GetImageId() == item.GetId() || ref == item.GetId() || slices.Contains(names, ref) {
				images[i].Containers++
			}
		}
	}
	return images, nil
}

// ImageStores says where the runtime keeps layers.
func (c *Client) ImageStores(ctx context.Context) ([]state.ImageStore, error) {
	reply, err := runtimeapi.NewImageServiceClient(c.conn).ImageFsInfo(ctx, &runtimeapi.ImageFsInfoRequest{})
	if err != nil {
		return nil, fmt.Errorf("asking for the image filesystem: %w", err)
	}
	var stores []state.ImageStore
	for _, usage := range slices.Concat(reply.GetImageFilesystems(), reply.GetContainerFilesystems()) {
		dir := usage.GetFsId().GetMountpoint()
		if !slices.ContainsFunc(stores, func(s state.ImageStore) bool { return s.Dir == dir }) {
			stores = append(stores, state.ImageStore{Dir: dir, Bytes: int64(usage.GetUsedBytes().GetValue())})
		}
	}
	return stores, nil
}

// WritableLayers gives the runtime's last measurement of each container's.
func (c *Client) WritableLayers(ctx context.Context) ([]state.WritableLayer, error) {
	reply, err := c.service.ListContainerStats(ctx, &runtimeapi.ListContainerStatsRequest{})
	if err != nil {
		return nil, fmt.Errorf("listing the containers' statistics: %w", err)
	}
	layers := make([]state.WritableLayer, len(reply.GetStats()))
	for i, stats := range reply.GetStats() {
		about, labels := stats.GetAttributes(), stats.GetAttributes().GetLabels()
		layers[i] = state.WritableLayer{
			ContainerID: about.GetId(), Container: about.GetMetadata().GetName(), PodUID: labels[podUIDLabel],
			Bytes: int64(stats.GetWritableLayer().GetUsedBytes().GetValue()),
		}
		if name := labels["io.kubernetes.pod.name"]; name != "" {
			layers[i].Pod = labels["io.kubernetes.pod.namespace"] + "/" + name
		}
	}
	return layers, nil
}
