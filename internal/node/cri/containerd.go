package cri

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	leasesapi "github.com/containerd/containerd/api/services/leases/v1"
	snapshotsapi "github.com/containerd/containerd/api/services/snapshots/v1"
	tasksapi "github.com/containerd/containerd/api/services/tasks/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/internal/node/state"
)

// inKubernetes aims a call to containerd's own API, which shares the socket with CRI, at the namespace of Kubernetes.
func inKubernetes(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "containerd-namespace", "k8s.io")
}

// ShimSetup reads containerd's configuration from its verbose status.
func (c *Client) ShimSetup(ctx context.Context) (state.ShimSetup, error) {
	reply, err := c.service.Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	encoded := reply.GetInfo()["config"]
	if hasCode(err, codes.Unimplemented) {
		return state.ShimSetup{}, nil
	}
	if encoded == "" {
		return state.ShimSetup{}, err
	}
	var config struct{ ContainerdEndpoint, StateDir string }
	if err := json.Unmarshal([]byte(encoded), &config); err != nil || config.StateDir == "" {
		return state.ShimSetup{}, err
	}
	// It gives the directory of its CRI plugin.
	return state.ShimSetup{Address: config.ContainerdEndpoint, StateDir: filepath.Dir(config.StateDir)}, nil
}

// Tasks lists them all, because a request for one task says "not found" as soon as its container's record is gone.
func (c *Client) Tasks(ctx context.Context) ([]string, error) {
	reply, err := tasksapi.NewTasksClient(c.conn).List(inKubernetes(ctx), &tasksapi.ListTasksRequest{})
	if err != nil {
		return nil, fmt.Errorf("listing containerd's tasks: %w", err)
	}
	ids := make([]string, len(reply.GetTasks()))
	for i, task := range reply.GetTasks() {
		ids[i] = task.GetID()
	}
	return ids, nil
}

// ExpiredLeases lists those that containerd has yet to collect.
func (c *Client) ExpiredLeases(ctx context.Context) ([]state.Lease, error) {
	ctx, leases := inKubernetes(ctx), leasesapi.NewLeasesClient(c.conn)
	reply, err := leases.List(ctx, &leasesapi.ListRequest{})
	if err != nil {
		return nil, fmt.Errorf("listing leases: %w", err)
	}
	var expired []state.Lease
	for _, lease := range reply.GetLeases() {
		end, err := time.Parse(time.RFC3339, lease.GetLabels()["containerd.io/gc.expire"])
		if err != nil || end.After(time.Now()) {
			continue
		}
		held, err := leases.ListResources(ctx, &leasesapi.ListResourcesRequest{ID: lease.GetID()})
		if hasCode(err, codes.NotFound) {
			continue
		}
		var bytes int64
		if err == nil {
			bytes, err = c.sizeOf(ctx, held.GetResources())
		}
		if err != nil {
			return expired, fmt.Errorf("lease %s: %w", lease.GetID(), err)
		}
		expired = append(expired, state.Lease{ID: lease.GetID(), Expired: end, Bytes: bytes})
	}
	return expired, nil
}

func (c *Client) sizeOf(ctx context.Context, resources []*leasesapi.Resource) (total int64, _ error) {
	for _, resource := range resources {
		bytes, err := c.sizeOfOne(ctx, resource)
		// A lease can name what has gone, or never was.
		if err != nil && !hasCode(err, codes.NotFound) {
			return 0, err
		}
		total += bytes
	}
	return total, nil
}

func (c *Client) sizeOfOne(ctx context.Context, resource *leasesapi.Resource) (int64, error) {
	switch kind, snapshotter, _ := strings.Cut(resource.GetType(), "/"); kind {
	case "content":
		reply, err := contentapi.NewContentClient(c.conn).Info(ctx, &contentapi.InfoRequest{Digest: resource.GetID()})
		return reply.GetInfo().GetSize(), err
	case "ingests": // a download that never finished
		reply, err := contentapi.NewContentClient(c.conn).Status(ctx, &contentapi.StatusRequest{Ref: resource.GetID()})
		return reply.GetStatus().GetOffset(), err
	case "snapshots":
		reply, err := snapshotsapi.NewSnapshotsClient(c.conn).Usage(ctx, &snapshotsapi.UsageRequest{Snapshotter: snapshotter, Key: resource.GetID()})
		return reply.GetSize(), err
	default:
		return 0, nil
	}
}
