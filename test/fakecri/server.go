// Package fakecri is a stand-in runtime for tests: for CRI-O, which the lab cannot fetch, and for generated states.
package fakecri

import (
	"context"
	"net"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// State is what the stand-in holds. It can be passed between processes as JSON.
type State struct {
	Name       string
	Sandboxes  []*runtimeapi.PodSandbox
	Containers []*runtimeapi.Container
	// Info is the verbose status of each sandbox.
	Info map[string]string
	// HostNetwork holds the sandboxes that are in the node's network.
	HostNetwork map[string]bool
	// StopErrors makes the stop of a sandbox fail with this message.
	StopErrors map[string]string
}

// Server serves a State over gRPC.
type Server struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	grpc *grpc.Server

	mutex   sync.Mutex
	state   State
	stopped map[string]bool
}

// Serve listens on a socket until Close.
func Serve(ctx context.Context, socket string, state State, options ...grpc.ServerOption) (*Server, error) {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	s := &Server{grpc: grpc.NewServer(options...), state: state, stopped: map[string]bool{}}
	runtimeapi.RegisterRuntimeServiceServer(s.grpc, s)
	go func() { _ = s.grpc.Serve(listener) }()
	return s, nil
}

// Close stops serving.
func (s *Server) Close() { s.grpc.Stop() }

// Version gives the runtime's name.
func (s *Server) Version(context.Context, *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{RuntimeName: s.state.Name, RuntimeApiVersion: "v1"}, nil
}

// ListPodSandbox honours every filter.
func (s *Server) ListPodSandbox(_ context.Context, request *runtimeapi.ListPodSandboxRequest) (*runtimeapi.ListPodSandboxResponse, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	filter := request.GetFilter()
	items := slices.DeleteFunc(slices.Clone(s.state.Sandboxes), func(sandbox *runtimeapi.PodSandbox) bool {
		for key, value := range filter.GetLabelSelector() {
			if sandbox.GetLabels()[key] != value {
				return true
			}
		}
		return filter.GetId() != "" && filter.GetId() != sandbox.GetId() ||
			filter.GetState() != nil && filter.GetState().GetState() != sandbox.GetState()
	})
	return &runtimeapi.ListPodSandboxResponse{Items: items}, nil
}

// ListContainers honours the filter by sandbox.
func (s *Server) ListContainers(_ context.Context, request *runtimeapi.ListContainersRequest) (*runtimeapi.ListContainersResponse, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	id := request.GetFilter().GetPodSandboxId()
	items := slices.DeleteFunc(slices.Clone(s.state.Containers), func(c *runtimeapi.Container) bool { return id != "" && c.GetPodSandboxId() != id })
	return &runtimeapi.ListContainersResponse{Containers: items}, nil
}

// PodSandboxStatus gives the state and the verbose information.
func (s *Server) PodSandboxStatus(_ context.Context, request *runtimeapi.PodSandboxStatusRequest) (*runtimeapi.PodSandboxStatusResponse, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, sandbox := range s.state.Sandboxes {
		if id := sandbox.GetId(); id == request.GetPodSandboxId() {
			namespaces := &runtimeapi.NamespaceOption{}
			if s.state.HostNetwork[id] {
				namespaces.Network = runtimeapi.NamespaceMode_NODE
			}
			return &runtimeapi.PodSandboxStatusResponse{
				Status: &runtimeapi.PodSandboxStatus{
					Id: id, State: sandbox.GetState(), Metadata: sandbox.GetMetadata(), CreatedAt: sandbox.GetCreatedAt(),
					Linux: &runtimeapi.LinuxPodSandboxStatus{Namespaces: &runtimeapi.Namespace{Options: namespaces}},
				},
				Info: map[string]string{"info": s.state.Info[id]},
			}, nil
		}
	}
	return nil, status.Error(codes.NotFound, "no such sandbox")
}

// StopPodSandbox fails if the state says so.
func (s *Server) StopPodSandbox(_ context.Context, request *runtimeapi.StopPodSandboxRequest) (*runtimeapi.StopPodSandboxResponse, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if message := s.state.StopErrors[request.GetPodSandboxId()]; message != "" {
		return nil, status.Error(codes.Unknown, message)
	}
	s.stopped[request.GetPodSandboxId()] = true
	return &runtimeapi.StopPodSandboxResponse{}, nil
}

// RemovePodSandbox insists on a stop first.
func (s *Server) RemovePodSandbox(_ context.Context, request *runtimeapi.RemovePodSandboxRequest) (*runtimeapi.RemovePodSandboxResponse, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	id := request.GetPodSandboxId()
	if !s.stopped[id] {
		return nil, status.Error(codes.FailedPrecondition, "the sandbox was not stopped")
	}
	s.state.Sandboxes = slices.DeleteFunc(s.state.Sandboxes, func(sandbox *runtimeapi.PodSandbox) bool { return sandbox.GetId() == id })
	s.state.Containers = slices.DeleteFunc(s.state.Containers, func(c *runtimeapi.Container) bool { return c.GetPodSandboxId() == id })
	return &runtimeapi.RemovePodSandboxResponse{}, nil
}
