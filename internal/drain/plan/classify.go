package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// status is why a pod is where it is.
type status struct {
	reason  report.Reason
	message string
	// stuck says that waiting will not help.
	stuck bool
}

// podPlan says what is to happen to one pod, and when.
type podPlan struct {
	pod    *corev1.Pod
	action Action
	wave   wave
	status
	warnings []string
}

// toRemove reports whether the drain itself removes the pod.
func (s podPlan) toRemove() bool { return s.action == Evict || s.action == Delete }

func (s podPlan) item() Item {
	item := Item{Node: s.pod.Spec.NodeName, UID: s.pod.UID, Action: s.action, Finding: report.Finding{
		Kind: KindPod, Name: nameOf(s.pod), Pod: nameOf(s.pod), Verdict: report.Garbage, Reason: s.reason, Message: s.message,
	}}
	if s.action == Stay {
		item.Verdict = report.Keep
	} else {
		item.Wave = s.wave.String()
	}
	if s.stuck {
		item.Verdict = report.Stuck
	}
	return item
}

func itemsOf(plans []podPlan) []Item {
	items := make([]Item, len(plans))
	for i, s := range plans {
		items[i] = s.item()
	}
	return items
}

func (s podPlan) warn(out *Output) {
	for _, message := range s.warnings {
		pod := corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: s.pod.Namespace, Name: s.pod.Name, UID: s.pod.UID}
		out.Warnings = append(out.Warnings, Warning{Reason: BadAnnotation, Pod: pod, Message: "pod " + nameOf(s.pod) + ": " + message})
	}
}

func comparePods(a, b podPlan) int {
	if stays := a.action == Stay; stays != (b.action == Stay) {
		if stays {
			return 1
		}
		return -1
	}
	return cmp.Or(a.wave.compare(b.wave), cmp.Compare(a.pod.Namespace, b.pod.Namespace), cmp.Compare(a.pod.Name, b.pod.Name))
}

// classifier sorts one node's pods into waves, in the same way for every Mode.
type classifier struct {
	*Options
	node *corev1.Node
	*clock
}

// all gives the plans of a node's pods, in order.
func (c classifier) all(pods []*corev1.Pod) []podPlan {
	plans := make([]podPlan, len(pods))
	for i, pod := range pods {
		plans[i] = c.one(pod)
	}
	// Someone else's pods are only worth waiting for if something of ours comes after them.
	if !slices.ContainsFunc(plans, func(s podPlan) bool { return s.toRemove() && s.wave.priority <= 0 }) {
		for i, s := range plans {
			if s.action == Wait {
				plans[i].action = Stay
			}
		}
	}
	slices.SortFunc(plans, comparePods)
	return plans
}

func (c classifier) one(pod *corev1.Pod) podPlan {
	if why, exempt := c.exemption(pod); exempt {
		return podPlan{pod: pod, action: Stay, status: why}
	}
	var w annotations
	if !c.IgnoreAnnotations {
		w = readAnnotations(pod)
	}
	s := c.place(pod, w)
	if w.badPriority != "" {
		if c.Mode != Unattended && !object.Finished(pod) && !terminating(pod) {
			s.action, s.status = Refuse, status{BadAnnotation, w.badPriority + "; correct it, or pass --ignore-annotations", true}
			return s
		}
		s.warnings = append(s.warnings, w.badPriority+"; it counts as absent")
	}
	if w.badDelete != "" && s.action == Evict {
		s.warnings = append(s.warnings, w.badDelete+"; it will be evicted")
	}
	return s
}

// exemption is why a pod stays whatever its annotations say.
func (c classifier) exemption(pod *corev1.Pod) (why status, exempt bool) {
	switch {
	case c.static(pod):
		return status{reason: StaticPod, message: "the kubelet runs it from a manifest"}, true
	case c.Self == types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}:
		return status{reason: OwnPodStays, message: "swab itself runs in it"}, true
	case c.PodSelector != nil && !c.PodSelector.Matches(labels.Set(pod.Labels)):
		return status{reason: NotSelected, message: "--pod-selector does not match it"}, true
	case c.Mode == Unattended && object.OptedOut(pod):
		return status{reason: OptedOut, message: "it is marked " + object.KeepKey}, true
	case c.SkipWaitAfter > 0 && terminating(pod) && c.reached(pod.DeletionTimestamp.Add(c.SkipWaitAfter)):
		return status{reason: WaitSkipped, message: fmt.Sprintf("its deletion is more than %s overdue, and it may still run", c.SkipWaitAfter)}, true
	}
	return status{}, false
}

func (c classifier) static(pod *corev1.Pod) bool {
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		return true
	}
	name, suffixed := strings.CutSuffix(pod.Name, "-"+c.node.Name)
	owner := controllerUID(pod)
	return suffixed && (owner == "" || owner == c.node.UID) &&
		slices.Contains(c.StaticPods, types.NamespacedName{Namespace: pod.Namespace, Name: name})
}

func (c classifier) place(pod *corev1.Pod, w annotations) podPlan {
	s := podPlan{pod: pod, action: Stay}
	switch {
	case ofDaemonSet(pod) && !w.annotated && c.RefuseDaemonSets && !object.Finished(pod):
		s.action, s.status = Refuse, status{DaemonSetPod, "a DaemonSet runs it; annotate it, or pass --ignore-daemonsets", true}
	case ofDaemonSet(pod) && !w.annotated:
		s.status = status{reason: DaemonSetPod, message: "a DaemonSet runs it, and it has no deletion priority"}
	case ofDaemonSet(pod) && replacesStopped(c.node, pod):
		s.status = status{reason: Returned, message: "it was stopped once, and its DaemonSet has put it back in spite of the taint"}
	case c.OnlyAnnotated && !w.annotated:
		s.status = status{reason: NotAnnotated, message: "it has no deletion priority, and is left to someone else"}
		if !object.Finished(pod) {
			s.action, s.wave = Wait, wave{tier: others}
		}
	default:
		s.action, s.wave, s.reason = Evict, wave{priority: w.priority}, InOrder
		if !w.annotated && systemCritical(pod) {
			s.wave.tier = critical
		}
		if w.delete || c.DisableEviction {
			s.action = Delete
		}
		if why := c.refusal(pod); why.stuck {
			s.action, s.status = Refuse, why
		}
	}
	return s
}

// refusal gives every reason at once, so that one run names all the flags that are needed.
func (c classifier) refusal(pod *corev1.Pod) (why status) {
	if object.Finished(pod) || terminating(pod) {
		return why
	}
	var messages []string
	if !c.Force && controllerUID(pod) == "" {
		why.reason, messages = NoController, append(messages, "no controller will replace it (--force allows that)")
	}
	if !c.DeleteEmptyDirData && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }) {
		why.reason, messages = cmp.Or(why.reason, LocalData), append(messages, "its emptyDir data would be lost (--delete-emptydir-data allows that)")
	}
	why.message, why.stuck = strings.Join(messages, "; "), len(messages) > 0
	return why
}

// needsTaint reports whether a DaemonSet pod is to go. A cordon would not keep it away.
func needsTaint(plans []podPlan) bool {
	return slices.ContainsFunc(plans, func(s podPlan) bool { return s.toRemove() && ofDaemonSet(s.pod) })
}

// tier orders the pods of priority 0.
type tier int

const (
	// others are the pods that OnlyAnnotated leaves to someone else.
	others tier = iota - 1
	ordinary
	critical
)

// wave is a set of pods that go together.
type wave struct {
	priority int64
	tier     tier
}

// compare is negative if w goes first.
func (w wave) compare(other wave) int {
	return cmp.Or(cmp.Compare(other.priority, w.priority), cmp.Compare(w.tier, other.tier))
}

func (w wave) String() string {
	switch w.tier {
	case others:
		return "unannotated"
	case critical:
		return "critical"
	default:
		return strconv.FormatInt(w.priority, 10)
	}
}

// The annotations with which a pod says when and how it goes.
const (
	PriorityKey        = "swab.dev/deletion-priority"
	DisableEvictionKey = "swab.dev/disable-eviction"
)

// aliases are node-detacher's keys. Ours win where a pod has both.
var aliases = map[string]string{
	PriorityKey:        "node-detacher.variant.run/deletion-priority",
	DisableEvictionKey: "node-detacher.variant.run/disable-eviction",
}

// annotations are what a pod's annotations ask for. A bad one counts as absent, and is described.
type annotations struct {
	annotated bool
	priority  int64
	delete    bool

	badPriority, badDelete string
}

func readAnnotations(pod *corev1.Pod) (w annotations) {
	if key, value, found := annotation(pod, PriorityKey); found {
		if priority, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64); err == nil {
			w.annotated, w.priority = true, priority
		} else {
			w.badPriority = fmt.Sprintf("%s is %.40q, and must be a 64-bit integer", key, value)
		}
	}
	if key, value, found := annotation(pod, DisableEvictionKey); found {
		if w.delete = value == "true"; !w.delete && value != "false" {
			w.badDelete = fmt.Sprintf(`%s is %.40q, and only "true" bypasses budgets`, key, value)
		}
	}
	return w
}

func annotation(pod *corev1.Pod, key string) (foundKey, value string, found bool) {
	for _, candidate := range []string{key, aliases[key]} {
		if value, found := pod.Annotations[candidate]; found {
			return candidate, value, true
		}
	}
	return "", "", false
}
