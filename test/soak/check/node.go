package check

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// The names by which a workload tells the referee what to expect of it.
const (
	// Steady is a container that never exits by itself.
	Steady = "steady"
	// Permanent begins the name of a static pod whose manifest stays.
	Permanent = "permanent"
)

// Node looks at one node again and again. Whatever runs there must have all that it needs.
type Node struct {
	Record  *Record
	Name    string
	Runtime runtimeapi.RuntimeServiceClient
	Pods    corev1client.PodInterface
	// Path says where this process finds a file of the node.
	Path func(string) string
	// NATRules is what the node's iptables prints.
	NATRules func(context.Context) (string, error)

	// Power and Kubelet are odd while a fault has that off.
	Power, Kubelet atomic.Int64
	// Checks counts the needs that were looked at.
	Checks atomic.Int64

	previous sample
	// unconfirmed needs wait for the API server to say whether the kubelet had a reason.
	unconfirmed map[need]bool
}

type sample struct {
	power, kubelet int64
	met            map[need]bool
}

// Follow returns when ctx ends.
func (n *Node) Follow(ctx context.Context) {
	for n.unconfirmed = map[need]bool{}; ctx.Err() == nil; time.Sleep(time.Second) {
		lookCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
		if now, ok := n.look(lookCtx); ok {
			n.compare(now)
		}
		n.confirm(lookCtx)
		n.readDuplicates()
		cancel()
	}
}

func (n *Node) look(ctx context.Context) (now sample, ok bool) {
	now = sample{power: n.Power.Load(), kubelet: n.Kubelet.Load(), met: map[need]bool{}}
	began := time.Now()
	before, err := n.running(ctx)
	if err != nil {
		return now, false
	}
	for _, c := range before {
		n.Record.Live(began, c.GetId(), c.GetPodSandboxId(), c.GetPodSandboxId()[:shortID], podOf(c).uid)
		maps.Copy(now.met, n.needs(c))
		maps.Copy(now.met, n.hostPortNeeds(ctx, c))
	}
	// A container that ended meanwhile may have lost its things for that reason.
	after, err := n.running(ctx)
	maps.DeleteFunc(now.met, func(k need, _ bool) bool { return after[k.container] == nil })
	if n.Kubelet.Load() != now.kubelet {
		now.kubelet = 0
	}
	return now, err == nil && now.power%2 == 0 && n.Power.Load() == now.power
}

func (n *Node) running(ctx context.Context) (map[string]*runtimeapi.Container, error) {
	reply, err := n.Runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{
		Filter: &runtimeapi.ContainerFilter{State: &runtimeapi.ContainerStateValue{State: runtimeapi.ContainerState_CONTAINER_RUNNING}},
	})
	containers := map[string]*runtimeapi.Container{}
	for _, c := range reply.GetContainers() {
		containers[c.GetId()] = c
	}
	return containers, err
}

func (n *Node) compare(now sample) {
	n.Checks.Add(int64(len(now.met)))
	previous := n.previous
	if n.previous = now; previous.power != now.power {
		previous = sample{}
	}
	lost := map[need]bool{}
	for k := range previous.met {
		lost[k] = k.what == itsProcess
	}
	for k, met := range now.met {
		lost[k] = !met
	}
	for k, isLost := range lost {
		switch {
		case !isLost:
		case previous.met[k] && now.kubelet%2 == 1 && now.kubelet == previous.kubelet:
			n.Record.Violation("%s: %s while the kubelet was stopped", n.Name, k)
		case k.pod.permanent():
			n.Record.Violation("%s: %s", n.Name, k)
		default:
			n.unconfirmed[k] = true
		}
	}
}

func (n *Node) confirm(ctx context.Context) {
	for k := range n.unconfirmed {
		pod, err := n.Pods.Get(ctx, k.pod.name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return
		}
		if delete(n.unconfirmed, k); err == nil && string(pod.UID) == k.pod.uid && pod.DeletionTimestamp == nil {
			n.Record.Violation("%s: %s", n.Name, k)
		}
	}
}

// readDuplicates passes on what the soak's CNI plugin has found: addresses that it gave out while the kernel had them elsewhere.
func (n *Node) readDuplicates() {
	found, _ := os.ReadFile(n.Path("/var/log/duplicates"))
	for line := range strings.Lines(string(found)) {
		n.Record.Violation("%s: %s", n.Name, strings.TrimSpace(line))
	}
}

const (
	// Scratch is an emptyDir, in which a pod that has it keeps the file "data" with Content of its UID.
	Scratch = "scratch"
	// ContentLines is the length of Content.
	ContentLines = 100

	// wiredDir has a file for each sandbox with its address and its namespace. The soak's CNI plugin writes those.
	wiredDir = "/run/soak/wired"

	itsProcess = "its process"
)

// Content is what a file of that name or owner must hold.
func Content(seed string) []byte { return bytes.Repeat([]byte(seed+"\n"), ContentLines) }

type pod struct {
	name, uid string
}

func podOf(c *runtimeapi.Container) pod {
	return pod{name: c.GetLabels()["io.kubernetes.pod.name"], uid: c.GetLabels()["io.kubernetes.pod.uid"]}
}

func (p pod) permanent() bool { return strings.HasPrefix(p.name, Permanent) }

// A need is one thing that a running container must not lose.
type need struct {
	pod             pod
	container, what string
}

func (k need) String() string {
	return fmt.Sprintf("container %.12s of pod %s (%s) lost %s", k.container, k.pod.name, k.pod.uid, k.what)
}

// needs says which of a container's needs are met.
func (n *Node) needs(c *runtimeapi.Container) map[need]bool {
	owner, sandbox := podOf(c), c.GetPodSandboxId()
	met := map[need]bool{}
	note := func(what string, ok bool) { met[need{owner, c.GetId(), what}] = ok }
	exists := func(path string) {
		_, err := os.Lstat(n.Path(path))
		note(path, err == nil)
	}
	read := func(path string) []byte {
		content, _ := os.ReadFile(n.Path(path))
		return content
	}
	if c.GetMetadata().GetName() == Steady {
		note(itsProcess, true)
	}
	dir := "/var/lib/kubelet/pods/" + owner.uid
	exists(dir + "/containers/" + c.GetMetadata().GetName())
	exists(fmt.Sprintf("/var/log/pods/default_%s_%s", owner.name, owner.uid))
	if strings.Contains(owner.name, Scratch) && c.GetMetadata().GetName() != "init" {
		note("its data", bytes.Equal(read(dir+"/volumes/kubernetes.io~empty-dir/"+Scratch+"/data"), Content(owner.uid)))
	}
	for _, path := range shimFiles(sandbox) {
		exists(path)
	}
	// A sandbox on the node's own network has no file.
	if address, pin, wired := strings.Cut(strings.TrimSpace(string(read(filepath.Join(wiredDir, sandbox)))), " "); wired {
		note("its reservation of "+address, bytes.HasPrefix(read("/var/lib/cni/networks/lab/"+address), []byte(sandbox)))
		exists("/var/lib/cni/results/lab-" + sandbox + "-eth0")
		exists(pin)
	}
	return met
}
