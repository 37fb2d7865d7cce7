package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

// owners is what the API server and the runtime said, indexed for the judges. It never changes.
// A field of a pod that a judge reads has to be in podFacts too.
type owners struct {
	// asked is the time just before the first question.
	asked  time.Time
	minAge time.Duration

	nodeOptedOut bool
	// skipsHostPorts is set if the pass leaves out the kind host-port.
	skipsHostPorts bool
	// The maps of pods are keyed by the UID that the node uses.
	pods        map[string]*corev1.Pod
	podOptedOut map[string]bool
	// runningPerAPI holds the ids of the containers that a pod's status calls running.
	runningPerAPI map[string]bool
	// addressPerAPI names the unfinished pod whose status has an address. It lags, so it may only veto.
	addressPerAPI map[netip.Addr]string

	sandboxes      map[string]state.Sandbox
	containers     map[string]state.Container
	podSandboxes   map[string][]state.Sandbox
	podContainers  map[string][]state.Container
	newestSandbox  map[string]state.Sandbox
	hasContainers  map[string]bool
	partialRuntime error
}

func newOwners(snapshot state.Snapshot, asked time.Time, minAge time.Duration) *owners {
	o := &owners{
		asked: asked, minAge: minAge, nodeOptedOut: object.OptedOut(snapshot.Node), partialRuntime: snapshot.Runtime.Partial,
		pods: map[string]*corev1.Pod{}, podOptedOut: map[string]bool{}, runningPerAPI: map[string]bool{}, addressPerAPI: map[netip.Addr]string{},
		sandboxes: map[string]state.Sandbox{}, containers: map[string]state.Container{}, hasContainers: map[string]bool{},
		podSandboxes: map[string][]state.Sandbox{}, podContainers: map[string][]state.Container{}, newestSandbox: map[string]state.Sandbox{},
	}
	for i := range snapshot.Pods {
		o.addPod(&snapshot.Pods[i])
	}
	for _, s := range snapshot.Runtime.Sandboxes {
		o.addSandbox(s)
	}
	for _, c := range snapshot.Runtime.Containers {
		o.containers[c.ID] = c
		o.hasContainers[c.SandboxID] = true
		if s, known := o.sandboxes[c.SandboxID]; known {
			c.PodUID = s.PodUID
		}
		o.podContainers[c.PodUID] = append(o.podContainers[c.PodUID], c)
	}
	return o
}

func (o *owners) addPod(pod *corev1.Pod) {
	// Any pod can carry a mirror's annotation, so its own UID counts as well.
	for _, uid := range []string{state.LocalUID(pod), string(pod.UID)} {
		o.pods[uid] = pod
		o.podOptedOut[uid] = o.podOptedOut[uid] || object.OptedOut(pod)
	}
	for _, ip := range append([]corev1.PodIP{{IP: pod.Status.PodIP}}, pod.Status.PodIPs...) {
		if address, err := netip.ParseAddr(ip.IP); err == nil && !object.Finished(pod) {
			o.addressPerAPI[address.Unmap()] = pod.Namespace + "/" + pod.Name
		}
	}
	for _, id := range runningContainers(pod) {
		o.runningPerAPI[id] = true
	}
}

func runningContainers(pod *corev1.Pod) (ids []string) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses) {
		if _, id, ok := strings.Cut(status.ContainerID, "://"); ok && status.State.Running != nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func (o *owners) addSandbox(s state.Sandbox) {
	o.sandboxes[s.ID] = s
	o.podSandboxes[s.PodUID] = append(o.podSandboxes[s.PodUID], s)
	if s.OptedOut && s.PodUID != "" {
		o.podOptedOut[s.PodUID] = true
	}
	if newest, seen := o.newestSandbox[s.PodUID]; !seen || s.Attempt > newest.Attempt {
		o.newestSandbox[s.PodUID] = s
	}
}

// runtimeHas reports whether an id is a sandbox's or a container's.
func (o *owners) runtimeHas(id string) bool {
	_, sandbox := o.sandboxes[id]
	_, container := o.containers[id]
	return sandbox || container
}

// knowsPod reports whether the API server or the runtime has heard of the pod.
func (o *owners) knowsPod(uid string) bool {
	return o.pods[uid] != nil || len(o.podSandboxes[uid]) > 0 || len(o.podContainers[uid]) > 0
}

// superseded needs both the attempt and the clock to agree. The kubelet goes by the clock, which can step.
func (o *owners) superseded(s state.Sandbox) bool {
	newest := o.newestSandbox[s.PodUID]
	return newest.Attempt > s.Attempt && newest.Created.After(s.Created)
}

// orphan reports whether the runtime has a pod that the API server should know and does not.
func (o *owners) orphan(uid string) bool {
	sandboxes := o.podSandboxes[uid]
	return o.pods[uid] == nil && len(sandboxes) > 0 && !isStatic(sandboxes[0])
}

// podName gives "namespace/name", or "" for a pod that neither the API server nor the runtime knows.
func (o *owners) podName(uid string) string {
	if pod := o.pods[uid]; pod != nil {
		return pod.Namespace + "/" + pod.Name
	}
	return o.newestSandbox[uid].Pod
}

// apiUID is the form of every UID that an API server gives out. A static pod's is a hash, unless its manifest sets one.
var apiUID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func isStatic(s state.Sandbox) bool {
	return s.Source != "" && s.Source != "api" || !apiUID.MatchString(s.PodUID)
}

// unexited names the containers that have not exited.
func unexited(containers []state.Container) []string {
	var names []string
	for _, c := range containers {
		if !c.Exited {
			names = append(names, c.Name)
		}
	}
	return sorted(names)
}

// The reasons that several kinds share.
const (
	reasonPodGone         report.Reason = "PodGone"
	reasonSandboxGone     report.Reason = "SandboxGone"
	reasonDamaged         report.Reason = "Damaged"
	reasonInUse           report.Reason = "InUse"
	reasonStillReported   report.Reason = "StillReported"
	reasonStaticPod       report.Reason = "StaticPod"
	reasonNotKubernetes   report.Reason = "NotKubernetes"
	reasonOptedOut        report.Reason = "OptedOut"
	reasonTooYoung        report.Reason = "TooYoung"
	reasonWorkloadRunning report.Reason = "WorkloadRunning"
	reasonProcessesLeft   report.Reason = "ProcessesLeft"
	reasonUnreadable      report.Reason = "Unreadable"
	reasonHung            report.Reason = "FileSystemHung"
	reasonRecheckFailed   report.Reason = "RecheckFailed"
)

// A judge's two answers that are no finding.
var (
	healthy = report.Finding{}
	// uncounted has gone since it was listed, or is part of another candidate.
	uncounted = report.Finding{Reason: "uncounted"}
)

func finding(verdict report.Verdict, reason report.Reason, format string, args ...any) report.Finding {
	return report.Finding{Verdict: verdict, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func unknown(reason report.Reason, message string, err error) report.Finding {
	return report.Finding{Verdict: report.Unknown, Reason: reason, Message: message, Error: err.Error()}
}

// judge gives the same verdicts on a node that is marked to be kept, but none of its garbage may go.
func (o *owners) judge(e evidence) report.Finding {
	f := e.judge(o)
	if f.Verdict == report.Garbage && o.nodeOptedOut {
		f.Result = report.Paused
	}
	return f
}

// unreadable is the finding for a thing that could not be observed.
func unreadable(err error) report.Finding {
	if errors.Is(err, host.ErrHung) {
		return report.Finding{Verdict: report.Stuck, Reason: reasonHung, Message: "reading it hangs, as it does on a file system whose server or disk is gone", Error: err.Error()}
	}
	return unknown(reasonUnreadable, "its state could not be read", err)
}

// exempt applies the exemptions that hold for every kind. What a pod has opted out is not even stuck.
func (o *owners) exempt(f report.Finding, podUID string, changed time.Time) report.Finding {
	return o.exemptByFile(f, podUID, host.Change{Path: "it", Time: changed})
}

// exemptByFile is exempt for a thing whose age is that of a file in it.
func (o *owners) exemptByFile(f report.Finding, podUID string, changed host.Change) report.Finding {
	switch {
	case f.Verdict != report.Garbage && f.Verdict != report.Stuck:
		return f
	case o.podOptedOut[podUID]:
		return finding(report.Keep, reasonOptedOut, "its pod is marked %s", object.KeepKey)
	case f.Verdict == report.Garbage:
		return o.checkAge(f, changed.Path, changed.Time)
	default:
		return f
	}
}

func shortID(id string) string { return id[:min(len(id), 12)] }

// sorted sorts in place, and drops repeats.
func sorted[T cmp.Ordered](items []T) []T {
	slices.Sort(items)
	return slices.Compact(items)
}

// ignore drops an error that the caller has turned into evidence.
func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
