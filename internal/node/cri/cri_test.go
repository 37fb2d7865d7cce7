package cri_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/test/fakecri"
)

func connect(t *testing.T, served fakecri.State, options ...grpc.ServerOption) *cri.Client {
	t.Helper()
	// t.TempDir can be too long for the path of a socket.
	dir, err := os.MkdirTemp("", "cri")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "s")
	server, err := fakecri.Serve(t.Context(), socket, served, options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	client, err := cri.Connect(t.Context(), socket, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func TestConnectLearnsWhoListens(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says which process listens on a socket")
	}
	client := connect(t, fakecri.State{Name: "cri-o"})
	if client.Name != "cri-o" || client.PID != os.Getpid() {
		t.Errorf("got runtime %q in process %d, want cri-o in %d", client.Name, client.PID, os.Getpid())
	}
}

func TestStatusReadsEachRuntimesShape(t *testing.T) {
	const spec = `{"linux": {"namespaces": [{"type": "ipc", "path": "/i"}, {"type": "network", "path": "/n"}]}}`
	for name, test := range map[string]struct {
		info string
		want state.SandboxStatus
	}{
		"containerd 1": {`{"pid": 7, "runtimeSpec": ` + spec + `}`, state.SandboxStatus{Ready: true, PID: 7, NetworkPin: "/n", OtherPin: "/i"}},
		"containerd 2": {`{"pid": 7, "runtimeSpec": null, "sandboxMetadata": {"Metadata": {"NetNSPath": "/n"}}}`, state.SandboxStatus{Ready: true, PID: 7, NetworkPin: "/n"}},
		"CRI-O":        {`{"runtimeSpec": ` + spec + `}`, state.SandboxStatus{Ready: true, NetworkPin: "/n", OtherPin: "/i"}},
		"cri-dockerd":  {"", state.SandboxStatus{Ready: true}},
	} {
		client := connect(t, fakecri.State{
			Sandboxes: []*runtimeapi.PodSandbox{fakecri.Sandbox("a", "uid", "pod", time.Now())},
			Info:      map[string]string{"a": test.info},
		})
		if got, err := client.Status(t.Context(), "a"); err != nil || got != test.want {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, test.want)
		}
		if _, err := client.Status(t.Context(), "b"); !errors.Is(err, state.ErrNoSandbox) {
			t.Errorf("%s: an unknown sandbox gave %v", name, err)
		}
	}
}

func TestInventoryOfTooManySandboxes(t *testing.T) {
	const padding = 1 << 20
	var served fakecri.State
	for i := range 8 {
		s := fakecri.Sandbox(fmt.Sprint("id", i), fmt.Sprint("uid", i), "pod", time.Now())
		s.Annotations["padding"] = strings.Repeat("x", padding)
		if i >= 3 {
			s.State = runtimeapi.PodSandboxState_SANDBOX_NOTREADY
		}
		served.Sandboxes = append(served.Sandboxes, s)
	}
	served.Containers = []*runtimeapi.Container{fakecri.Container("c", served.Sandboxes[7], runtimeapi.ContainerState_CONTAINER_EXITED)}
	for name, test := range map[string]struct {
		fit, want int
		partial   bool
	}{
		"above gRPC's default, in one reply":            {fit: 8, want: 8},
		"whole, by state":                               {fit: 5, want: 8},
		"ready, guessed, and named by a container only": {fit: 4, want: 5, partial: true},
	} {
		client := connect(t, served, grpc.MaxSendMsgSize(test.fit*padding+padding/2))
		got, err := client.Inventory(t.Context(), func() []string { return []string{"uid3", "never here"} })
		if err != nil || len(got.Sandboxes) != test.want || (got.Partial != nil) != test.partial {
			t.Errorf("%s: got %d sandboxes, partial %v, error %v; want %d, partial %v", name, len(got.Sandboxes), got.Partial, err, test.want, test.partial)
		}
	}
}

func TestInventoryReadsWhatTheKubeletWrote(t *testing.T) {
	created := time.Unix(1000, 0)
	for name, change := range map[string]func(*runtimeapi.PodSandbox, *state.Sandbox){
		"from the API server": func(*runtimeapi.PodSandbox, *state.Sandbox) {},
		"stopped": func(s *runtimeapi.PodSandbox, want *state.Sandbox) {
			s.State, s.Metadata.Attempt, want.Ready, want.Attempt = runtimeapi.PodSandboxState_SANDBOX_NOTREADY, 2, false, 2
		},
		"static": func(s *runtimeapi.PodSandbox, want *state.Sandbox) {
			s.Annotations["kubernetes.io/config.source"], want.Source = "file", "file"
		},
		"opted out": func(s *runtimeapi.PodSandbox, want *state.Sandbox) {
			s.Labels["swab.dev/keep"], want.OptedOut = "true", true
		},
		"made by hand": func(s *runtimeapi.PodSandbox, want *state.Sandbox) {
			s.Labels, s.Annotations, want.Source, want.ByKubelet = nil, nil, "", false
		},
	} {
		s := fakecri.Sandbox("a", "uid", "web", created)
		want := state.Sandbox{ID: "a", PodUID: "uid", Pod: "default/web", Created: created, Ready: true, ByKubelet: true, Source: "api"}
		change(s, &want)
		got, err := connect(t, fakecri.State{Sandboxes: []*runtimeapi.PodSandbox{s}}).Inventory(t.Context(), nil)
		if err != nil || len(got.Sandboxes) != 1 || got.Sandboxes[0] != want {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, want)
		}
	}
}

func TestOnlyAnExitedContainerCountsAsExited(t *testing.T) {
	s := fakecri.Sandbox("a", "uid", "web", time.Now())
	for number, name := range runtimeapi.ContainerState_name {
		served := fakecri.State{Containers: []*runtimeapi.Container{fakecri.Container("c", s, runtimeapi.ContainerState(number))}}
		want := state.Container{ID: "c", SandboxID: "a", PodUID: "uid", Name: "main", Exited: name == "CONTAINER_EXITED"}
		if got, err := connect(t, served).Inventory(t.Context(), nil); err != nil || len(got.Containers) != 1 || got.Containers[0] != want {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}
