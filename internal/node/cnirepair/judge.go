// Package cnirepair replaces pods whose sandboxes were attached to a network without the node's real CNI. It imports no client.
package cnirepair

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

// Kind is the kind of this package's findings. Their names are pods' "namespace/name".
const Kind = "cni"

const (
	reasonMiswired         report.Reason = "Miswired"
	reasonWouldNotComeBack report.Reason = "WouldNotComeBack"
	reasonExempt           report.Reason = "Exempt"
	reasonOptedOut         report.Reason = "OptedOut"
	reasonHalted           report.Reason = "RepairHalted"
	reasonWiringUnknown    report.Reason = "WiringUnknown"
)

// runningPod is a running pod on the pod network, with its current sandbox.
type runningPod struct {
	pod     *corev1.Pod
	sandbox state.Sandbox
	cached  attachment
}

// attachment is what one source says about a sandbox's network. The zero value means that it cannot tell.
type attachment struct {
	correct bool
	// fault is the evidence that it is miswired.
	fault string
}

func (a attachment) known() bool { return a.correct || a.fault != "" }

// observation is all that the judge knows.
type observation struct {
	expected     Expected
	cni          cniStatus
	nodeOptedOut bool
	ownPodUID    string
	pods         []runningPod
}

// attachmentOf asks the cache first, and Calico's annotations only where that cannot tell.
func (o observation) attachmentOf(p runningPod) attachment {
	if p.cached.known() || !o.cni.annotates {
		return p.cached
	}
	return annotatedAttachment(p.pod, p.sandbox.ID)
}

// judge gives no verdict for a pod that is fine.
func (o observation) judge(p runningPod) report.Finding {
	pod, a := p.pod, o.attachmentOf(p)
	// A sandbox that came after the CNI was ready would get the same network a second time, whatever is missing.
	if a.correct || !p.cached.known() && !p.sandbox.Created.Before(o.cni.readySince) {
		return report.Finding{}
	}
	name := pod.Namespace + "/" + pod.Name
	f := report.Finding{Kind: Kind, Name: name, Pod: name, Verdict: report.Garbage, Reason: reasonMiswired}
	f.Message = fmt.Sprintf("sandbox %.12s was wired without %s: %s", p.sandbox.ID, o.expected, a.fault)
	but := func(verdict report.Verdict, reason report.Reason, why string) {
		f.Verdict, f.Reason, f.Message = verdict, reason, f.Message+"; "+why
	}
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	switch {
	case !a.known():
		f.Verdict, f.Reason = report.Unknown, reasonWiringUnknown
		f.Message = fmt.Sprintf("sandbox %.12s is older than the CNI's pod, and nothing shows what wired it", p.sandbox.ID)
	case o.nodeOptedOut || object.OptedOut(pod) || p.sandbox.OptedOut:
		but(report.Keep, reasonOptedOut, "the pod or the node is marked "+object.KeepKey)
	case o.expected.owns(pod):
		but(report.Keep, reasonExempt, "it is a part of the CNI")
	case string(pod.UID) == o.ownPodUID || pod.Labels["app.kubernetes.io/name"] == "swab":
		but(report.Keep, reasonExempt, "it is a part of swab")
	case static:
		but(report.Stuck, reasonWouldNotComeBack, "it is static, so move its manifest away and back")
	case metav1.GetControllerOf(pod) == nil:
		but(report.Stuck, reasonWouldNotComeBack, "it has no controller, so delete it and create it again")
	}
	return f
}

// Expected names the CNI that pods should use. The zero value is Calico, where that is found.
type Expected struct {
	Network string
	Pods    labels.Selector
}

func (e Expected) calico() bool { return e.Network == "" }

func (e Expected) String() string {
	if e.calico() {
		return "Calico"
	}
	return "the network " + e.Network
}

// runs reports whether this is the pod that provides the CNI on its node.
func (e Expected) runs(pod *corev1.Pod) bool {
	if !e.calico() {
		return e.Pods.Matches(labels.Set(pod.Labels))
	}
	// Anyone can set a label. Few may also use the node's network from a DaemonSet.
	owner := metav1.GetControllerOf(pod)
	return slices.Contains([]string{"calico-node", "canal"}, pod.Labels["k8s-app"]) && pod.Spec.HostNetwork && owner != nil && owner.Kind == "DaemonSet"
}

func (e Expected) owns(pod *corev1.Pod) bool {
	return e.runs(pod) || e.calico() && slices.Contains([]string{"calico-node", "calico-typha"}, pod.Labels["k8s-app"])
}

// matches goes by the plugin or the name alone, so that an upgrade which changes the rest marks nothing.
func (e Expected) matches(config cni.Config) bool {
	if e.calico() {
		return config.Has("calico")
	}
	return config.Name == e.Network
}

// cniStatus is the state of the CNI on this node.
type cniStatus struct {
	// pod is nil if the CNI has none here.
	pod *corev1.Pod
	// readySince is zero unless every one of its pods here is known to be ready.
	readySince time.Time
	// annotates is set if Calico writes annotations, which only its Kubernetes datastore does.
	annotates bool
}

func (e Expected) status(pods []corev1.Pod, active cni.Config) cniStatus {
	var found cniStatus
	for i := range pods {
		pod := &pods[i]
		if !e.runs(pod) || object.Finished(pod) {
			continue
		}
		since := readySince(pod)
		if since.IsZero() {
			return cniStatus{pod: pod}
		}
		if since.After(found.readySince) {
			found = cniStatus{pod: pod, readySince: since, annotates: e.calico() && kubernetesDatastore(pod, active)}
		}
	}
	return found
}

func readySince(pod *corev1.Pod) time.Time {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
			return condition.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

// kubernetesDatastore needs the plugin or the pod to say so, and neither to say otherwise. Calico's default is etcd.
func kubernetesDatastore(pod *corev1.Pod, active cni.Config) bool {
	var stated []string
	for _, part := range active.Parts() {
		if stated = append(stated, part.Datastore); part.EtcdEndpoints != "" {
			stated = append(stated, "etcd")
		}
	}
	for _, container := range pod.Spec.Containers {
		for _, variable := range container.Env {
			if variable.Name == "DATASTORE_TYPE" {
				stated = append(stated, variable.Value)
			}
		}
	}
	stated = slices.DeleteFunc(stated, func(datastore string) bool { return datastore == "" })
	return len(stated) > 0 && !slices.ContainsFunc(stated, func(datastore string) bool { return !strings.EqualFold(datastore, "kubernetes") })
}

// hasSandbox reports whether the sandbox in which a pod became ready is still there.
func hasSandbox(sandboxes []state.Sandbox, pod *corev1.Pod) bool {
	return slices.ContainsFunc(sandboxes, func(sandbox state.Sandbox) bool {
		// A condition's time is cut to whole seconds.
		return sandbox.Ready && sandbox.PodUID == state.LocalUID(pod) && sandbox.Created.Unix() <= readySince(pod).Unix()
	})
}

// What Calico's ADD writes on a pod. Users set other keys with the same prefix.
const (
	calicoAddress = "cni.projectcalico.org/podIP"
	calicoSandbox = "cni.projectcalico.org/containerID"
)

func annotatedAttachment(pod *corev1.Pod, sandboxID string) attachment {
	switch annotated := pod.Annotations[calicoSandbox]; {
	case pod.Annotations[calicoAddress] == "":
		return attachment{fault: "Calico has written no address on the pod"}
	case annotated != "" && annotated != sandboxID: // Calico before 3.21 writes no id.
		return attachment{fault: "Calico's annotations are for another sandbox"}
	default:
		return attachment{correct: true}
	}
}

func (o observation) sandboxIDs() []string {
	ids := make([]string, len(o.pods))
	for i, p := range o.pods {
		ids[i] = p.sandbox.ID
	}
	return ids
}

func (o observation) allCorrect() bool {
	return !slices.ContainsFunc(o.pods, func(p runningPod) bool { return o.judge(p).Verdict != "" })
}

// TrimPod keeps what the judge reads, and the addresses, whose change is the sign of a new sandbox.
func TrimPod(pod *corev1.Pod) corev1.Pod {
	kept := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, DeletionTimestamp: pod.DeletionTimestamp,
			Labels: pod.Labels, Annotations: maps.Clone(pod.Annotations), OwnerReferences: pod.OwnerReferences,
		},
		Spec:   corev1.PodSpec{HostNetwork: pod.Spec.HostNetwork},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, PodIPs: pod.Status.PodIPs},
	}
	maps.DeleteFunc(kept.Annotations, func(key, _ string) bool {
		return !slices.Contains([]string{calicoAddress, calicoSandbox, corev1.MirrorPodAnnotationKey, object.KeepKey}, key)
	})
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			kept.Status.Conditions = []corev1.PodCondition{{Type: condition.Type, Status: condition.Status, LastTransitionTime: condition.LastTransitionTime}}
		}
	}
	return kept
}

func runningPods(sandboxes []state.Sandbox, pods []corev1.Pod) []runningPod {
	current := map[string]state.Sandbox{}
	for _, s := range sandboxes {
		if newest, seen := current[s.PodUID]; !seen || cmp.Or(cmp.Compare(s.Attempt, newest.Attempt), s.Created.Compare(newest.Created)) > 0 {
			current[s.PodUID] = s
		}
	}
	var running []runningPod
	for i := range pods {
		pod := &pods[i]
		if s := current[state.LocalUID(pod)]; s.Ready && !pod.Spec.HostNetwork && !object.Finished(pod) && pod.DeletionTimestamp == nil {
			running = append(running, runningPod{pod: pod, sandbox: s})
		}
	}
	slices.SortFunc(running, func(a, b runningPod) int {
		return cmp.Or(cmp.Compare(a.pod.Namespace, b.pod.Namespace), cmp.Compare(a.pod.Name, b.pod.Name))
	})
	return running
}
