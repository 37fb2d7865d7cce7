package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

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
	// mayBeRemoved is true of a pod that goes now or after a wait, and of one that a flag would let go.
	mayBeRemoved bool
	// leftToOperator is true of an operator's pod that has no priority.
	leftToOperator bool
	// surge asks for a new pod before this one goes, if its workload would otherwise be down or its budget never allow it.
	surge       bool
	source      Source
	markIgnored bool
	warnings    []string
}

// toRemove reports whether the drain itself removes the pod.
func (s podPlan) toRemove() bool { return s.action == Evict || s.action == Delete }

// held reports whether a rule or a mark keeps the pod on the node for now.
func (s podPlan) held() bool { return s.reason == WaitsToFinish || s.reason == DoNotDisrupt }

func (s podPlan) item() Item {
	item := Item{Node: s.pod.Spec.NodeName, UID: s.pod.UID, Action: s.action, Source: s.source, Finding: report.Finding{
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
		out.Warnings = append(out.Warnings, warningOn(s.pod, BadAnnotation, "pod "+nameOf(s.pod)+": "+message))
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
	node       *corev1.Node
	namespaces map[string]labels.Set
	// started is when the node's drain began.
	started time.Time
	*clock
}

// all gives the plans of a node's pods, in order.
func (c classifier) all(pods []*corev1.Pod) []podPlan {
	plans := make([]podPlan, len(pods))
	for i, pod := range pods {
		plans[i] = c.one(pod)
	}
	// Someone else's pods are only worth waiting for if something of ours comes after them.
	if !slices.ContainsFunc(plans, func(s podPlan) bool { return (s.toRemove() || s.held()) && s.wave.priority <= 0 }) {
		for i, s := range plans {
			if s.reason == NotAnnotated && (c.Mode != Unattended || !s.wantsSurge()) {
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
	w := c.settingsOf(pod)
	if w.skip.reason != "" {
		return podPlan{pod: pod, action: Stay, status: w.skip, source: w.source}
	}
	s := c.place(pod, w)
	// The controller also surges for a pod that someone else is to evict. swab drain would then wait with a replica too many.
	if s.surge = w.surge && (c.Mode == Unattended || s.toRemove()); w.badSurge != "" {
		s.warnings = append(s.warnings, w.badSurge+"; it counts as absent")
	}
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

func (c classifier) place(pod *corev1.Pod, w settings) podPlan {
	s := podPlan{pod: pod, action: Stay, leftToOperator: leftToOperator(pod, w), source: Source{Mark: w.source.Mark}}
	switch {
	case ofDaemonSet(pod) && !w.prioritized && c.RefuseDaemonSets && !object.Finished(pod):
		s.action, s.status = Refuse, status{DaemonSetPod, "a DaemonSet runs it; annotate it, or pass --ignore-daemonsets", true}
	case ofDaemonSet(pod) && !w.prioritized:
		s.status = status{reason: DaemonSetPod, message: "a DaemonSet runs it, and it has no deletion priority"}
	case ofDaemonSet(pod) && replacesStopped(c.node, pod):
		s.status = status{reason: Returned, message: "it was stopped once, and its DaemonSet has put it back in spite of the taint"}
	case c.OnlyAnnotated && !w.prioritized:
		s.status = status{reason: NotAnnotated, message: "it has no deletion priority, and is left to someone else"}
		if !object.Finished(pod) {
			s.action, s.wave = Wait, wave{tier: others}
		}
	default:
		s.wave, s.source, s.markIgnored = wave{priority: w.priority}, w.source, w.markIgnored
		if !w.prioritized && systemCritical(pod) {
			s.wave.tier = critical
		}
		c.chooseAction(&s, w)
	}
	return s
}

func leftToOperator(pod *corev1.Pod, w settings) bool {
	return !w.prioritized && ownerOf(pod).isOperator() && !ofDaemonSet(pod)
}

// chooseAction says how a pod that has to leave does so. A refusal comes before a wait that would only end in it.
func (c classifier) chooseAction(s *podPlan, w settings) {
	s.action, s.reason, s.mayBeRemoved = Evict, InOrder, true
	if w.delete || c.DisableEviction {
		s.action = Delete
	}
	if object.Finished(s.pod) || terminating(s.pod) {
		return
	}
	holds := slices.DeleteFunc(w.holds, func(h hold) bool { return !h.until.IsZero() && c.reached(h.until) })
	s.mayBeRemoved = !slices.ContainsFunc(holds, func(h hold) bool { return h.until.IsZero() })
	if why := c.refusal(s.pod, w); why.stuck && s.mayBeRemoved {
		s.action, s.status = Refuse, why
	} else if len(holds) > 0 {
		s.action, s.status = Wait, holds[0].status
	}
}

// EmptyDirFlag is in the message of every pod that is refused for its emptyDirs, whatever its reason.
const EmptyDirFlag = "--delete-emptydir-data"

// refusal gives every reason at once, so that one run names all the flags that are needed.
func (c classifier) refusal(pod *corev1.Pod, w settings) (why status) {
	var messages, lost []string
	if !c.Force && !w.allowBare && controllerUID(pod) == "" {
		why.reason, messages = NoController, append(messages, "no controller will replace it (--force allows that)")
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.EmptyDir != nil && !c.DeleteEmptyDirData && !w.allEmptyDirs && !slices.Contains(w.emptyDirs, volume.Name) {
			lost = append(lost, volume.Name)
		}
	}
	if len(lost) > 0 {
		why.reason = cmp.Or(why.reason, LocalData)
		messages = append(messages, "its emptyDir data in "+strings.Join(lost, " and ")+" would be lost ("+EmptyDirFlag+" allows that)")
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
