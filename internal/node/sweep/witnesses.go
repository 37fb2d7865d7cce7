//go:build linux

package sweep

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/node/cri"
)

// witnesses is what the API server and the runtime said, indexed for the judges. It never changes.
type witnesses struct {
	// asked is the time just before the first question.
	asked  time.Time
	minAge time.Duration

	nodeOptedOut bool
	// The maps of pods are keyed by the UID that the node uses.
	pods        map[string]*corev1.Pod
	podOptedOut map[string]bool
	// runningPerAPI holds the ids of the containers that a pod's status calls running.
	runningPerAPI map[string]bool
	// addressPerAPI names the unfinished pod whose status has an address. It lags, so it may only veto.
	addressPerAPI map[netip.Addr]string

	sandboxes      map[string]cri.Sandbox
	containers     map[string]cri.Container
	podSandboxes   map[string][]cri.Sandbox
	podContainers  map[string][]cri.Container
	newestSandbox  map[string]cri.Sandbox
	occupied       map[string]bool
	partialRuntime error
}

func newWitnesses(snapshot node.Snapshot, asked time.Time, minAge time.Duration) *witnesses {
	w := &witnesses{
		asked: asked, minAge: minAge, nodeOptedOut: object.OptedOut(snapshot.Node), partialRuntime: snapshot.Runtime.Partial,
		pods: map[string]*corev1.Pod{}, podOptedOut: map[string]bool{}, runningPerAPI: map[string]bool{}, addressPerAPI: map[netip.Addr]string{},
		sandboxes: map[string]cri.Sandbox{}, containers: map[string]cri.Container{}, occupied: map[string]bool{},
		podSandboxes: map[string][]cri.Sandbox{}, podContainers: map[string][]cri.Container{}, newestSandbox: map[string]cri.Sandbox{},
	}
	for i := range snapshot.Pods {
		w.addPod(&snapshot.Pods[i])
	}
	for _, s := range snapshot.Runtime.Sandboxes {
		w.addSandbox(s)
	}
	for _, c := range snapshot.Runtime.Containers {
		w.containers[c.ID] = c
		w.occupied[c.SandboxID] = true
		if s, known := w.sandboxes[c.SandboxID]; known {
			c.PodUID = s.PodUID
		}
		w.podContainers[c.PodUID] = append(w.podContainers[c.PodUID], c)
	}
	return w
}

func (w *witnesses) addPod(pod *corev1.Pod) {
	// Any pod can carry a mirror's annotation, so its own UID counts as well.
	for _, uid := range []string{node.LocalUID(pod), string(pod.UID)} {
		w.pods[uid] = pod
		w.podOptedOut[uid] = w.podOptedOut[uid] || object.OptedOut(pod)
	}
	for _, ip := range append([]corev1.PodIP{{IP: pod.Status.PodIP}}, pod.Status.PodIPs...) {
		if address, err := netip.ParseAddr(ip.IP); err == nil && !object.Finished(pod) {
			w.addressPerAPI[address.Unmap()] = pod.Namespace + "/" + pod.Name
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses) {
		if _, id, ok := strings.Cut(status.ContainerID, "://"); ok && status.State.Running != nil {
			w.runningPerAPI[id] = true
		}
	}
}

func (w *witnesses) addSandbox(s cri.Sandbox) {
	w.sandboxes[s.ID] = s
	w.podSandboxes[s.PodUID] = append(w.podSandboxes[s.PodUID], s)
	if s.OptedOut && s.PodUID != "" {
		w.podOptedOut[s.PodUID] = true
	}
	if newest, seen := w.newestSandbox[s.PodUID]; !seen || s.Attempt > newest.Attempt {
		w.newestSandbox[s.PodUID] = s
	}
}

// runtimeHas reports whether an id is a sandbox's or a container's.
func (w *witnesses) runtimeHas(id string) bool {
	_, sandbox := w.sandboxes[id]
	_, container := w.containers[id]
	return sandbox || container
}

// knowsPod reports whether either witness has heard of the pod.
func (w *witnesses) knowsPod(uid string) bool {
	return w.pods[uid] != nil || len(w.podSandboxes[uid]) > 0 || len(w.podContainers[uid]) > 0
}

// superseded needs both the attempt and the clock to agree. The kubelet goes by the clock, which can step.
func (w *witnesses) superseded(s cri.Sandbox) bool {
	newest := w.newestSandbox[s.PodUID]
	return newest.Attempt > s.Attempt && newest.Created.After(s.Created)
}

// orphan reports whether the runtime has a pod that the API server should know and does not.
func (w *witnesses) orphan(uid string) bool {
	sandboxes := w.podSandboxes[uid]
	return w.pods[uid] == nil && len(sandboxes) > 0 && !isStatic(sandboxes[0])
}

// podName gives "namespace/name", or "" for a pod that neither witness knows.
func (w *witnesses) podName(uid string) string {
	if pod := w.pods[uid]; pod != nil {
		return pod.Namespace + "/" + pod.Name
	}
	return w.newestSandbox[uid].Pod
}

// apiUID is the form of every UID that an API server gives out. A static pod's is a hash, unless its manifest sets one.
var apiUID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func isStatic(s cri.Sandbox) bool {
	return s.Source != "" && s.Source != "api" || !apiUID.MatchString(s.PodUID)
}

// unexited names the containers that have not exited.
func unexited(containers []cri.Container) []string {
	var names []string
	for _, c := range containers {
		if !c.Exited {
			names = append(names, c.Name)
		}
	}
	return sorted(names)
}
