//go:build linux

package cri_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/node/cri/critest"
)

func connect(t *testing.T, state critest.State, options ...grpc.ServerOption) *cri.Client {
	t.Helper()
	socket := filepath.Join(t.TempDir(), "s")
	server, err := critest.Serve(t.Context(), socket, state, options...)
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
	client := connect(t, critest.State{Name: "cri-o"})
	if client.Name != "cri-o" || client.PID != os.Getpid() {
		t.Errorf("got runtime %q in process %d, want cri-o in %d", client.Name, client.PID, os.Getpid())
	}
}

func TestStatusReadsEachRuntimesShape(t *testing.T) {
	const spec = `{"linux": {"namespaces": [{"type": "ipc", "path": "/i"}, {"type": "network", "path": "/n"}]}}`
	for name, test := range map[string]struct {
		info string
		want cri.Status
	}{
		"containerd 1": {`{"pid": 7, "runtimeSpec": ` + spec + `}`, cri.Status{Ready: true, PID: 7, NetworkPin: "/n"}},
		"containerd 2": {`{"pid": 7, "runtimeSpec": null, "sandboxMetadata": {"Metadata": {"NetNSPath": "/n"}}}`, cri.Status{Ready: true, PID: 7, NetworkPin: "/n"}},
		"CRI-O":        {`{"runtimeSpec": ` + spec + `}`, cri.Status{Ready: true, NetworkPin: "/n"}},
		"cri-dockerd":  {"", cri.Status{Ready: true}},
	} {
		client := connect(t, critest.State{
			Sandboxes: []*runtimeapi.PodSandbox{critest.Sandbox("a", "uid", "pod", time.Now())},
			Info:      map[string]string{"a": test.info},
		})
		if got, err := client.Status(t.Context(), "a"); err != nil || got != test.want {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, test.want)
		}
		if _, err := client.Status(t.Context(), "b"); !errors.Is(err, cri.ErrNoSandbox) {
			t.Errorf("%s: an unknown sandbox gave %v", name, err)
		}
	}
}

func TestInventoryOfTooManySandboxes(t *testing.T) {
	const padding = 1 << 20
	var state critest.State
	for i := range 8 {
		s := critest.Sandbox(fmt.Sprint("id", i), fmt.Sprint("uid", i), "pod", time.Now())
		s.Annotations["padding"] = strings.Repeat("x", padding)
		if i >= 3 {
			s.State = runtimeapi.PodSandboxState_SANDBOX_NOTREADY
		}
		state.Sandboxes = append(state.Sandboxes, s)
	}
	state.Containers = []*runtimeapi.Container{critest.Container("c", state.Sandboxes[7], runtimeapi.ContainerState_CONTAINER_EXITED)}
	for name, test := range map[string]struct {
		fit, want int
		partial   bool
	}{
		"above gRPC's default, in one reply":            {fit: 8, want: 8},
		"whole, by state":                               {fit: 5, want: 8},
		"ready, guessed, and named by a container only": {fit: 4, want: 5, partial: true},
	} {
		client := connect(t, state, grpc.MaxSendMsgSize(test.fit*padding+padding/2))
		got, err := client.Inventory(t.Context(), func() []string { return []string{"uid3", "never here"} })
		if err != nil || len(got.Sandboxes) != test.want || (got.Partial != nil) != test.partial {
			t.Errorf("%s: got %d sandboxes, partial %v, error %v; want %d, partial %v", name, len(got.Sandboxes), got.Partial, err, test.want, test.partial)
		}
	}
}
