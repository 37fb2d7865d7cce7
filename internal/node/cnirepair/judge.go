// Package cnirepair replaces pods whose sandboxes were attached without the node's real CNI, or without one of its plugins. It imports no client.
package cnirepair

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/report"
)

// Kind is the kind of this package's findings. Their names are pods' "namespace/name".
const Kind = "cni"

const (
	reasonMiswired         report.Reason = "Miswired"
	reasonWouldNotComeBack report.Reason = "WouldNotComeBack"
	reasonWouldLoseData    report.Reason = "WouldLoseData"
	reasonExempt           report.Reason = "Exempt"
	reasonOptedOut         report.Reason = "OptedOut"
	reasonOwnNetwork       report.Reason = "OwnNetwork"
	reasonHalted           report.Reason = "RepairHalted"
	reasonWiringUnknown    report.Reason = "WiringUnknown"
)

// multusDefaultNetwork on a pod replaces the node's default network.
const multusDefaultNetwork = "v1.multus-cni.io/default-network"

// attachment is what one source says about a sandbox's network. The zero value means that it cannot tell.
type attachment struct {
	correct bool
	// fault is the evidence that it is miswired.
	fault string
}

func (a attachment) known() bool { return a.correct || a.fault != "" }

// observation is all that the judge knows.
type observation struct {
	readiness
	byHandler map[string]cni.Config
	ownPodUID string
	// emptyDir is set if a pod may lose its emptyDirs.
	emptyDir bool
	pods     []runningPod
}

// ownNetwork says why the node's default network is not the pod's, if it is not.
func (o observation) ownNetwork(p runningPod) string {
	if _, own := o.byHandler[p.sandbox.Handler]; own {
		return "its RuntimeClass has a CNI configuration directory of its own"
	}
	if p.pod.Annotations[multusDefaultNetwork] != "" {
		return "it chose its network with " + multusDefaultNetwork
	}
	return ""
}

// checksFor gives the checks that matter for a pod.
func (o observation) checksFor(p runningPod) []check {
	switch config, own := o.byHandler[p.sandbox.Handler]; {
	case !own:
		return slices.DeleteFunc(slices.Clone(o.checks), func(c check) bool { return !c.neededBy(p) })
	case config.Name == "":
		return nil
	default:
		return []check{{requirement: requirement{name: fmt.Sprintf("the network %.80q", config.Name), network: config.Name}, active: config}}
	}
}

func (c check) neededBy(p runningPod) bool { return c.needed == nil || c.needed(p, c.pod) }

// attachmentOf asks the cache first, and Calico's annotations only where that cannot tell.
func (c check) attachmentOf(p runningPod) attachment {
	if cached := c.cached(p.wiring); cached.known() || !c.annotates {
		return cached
	}
	return annotatedAttachment(p.pod, p.sandbox.ID)
}

// attachmentOf says what a pod shows about the CNIs that repair acts for.
func (o observation) attachmentOf(p runningPod) attachment {
	if o.ownNetwork(p) != "" {
		return attachment{}
	}
	correct := true
	for _, c := range o.checks {
		if !c.repair {
			continue
		}
		a := c.attachmentOf(p)
		if a.fault != "" && c.neededBy(p) {
			return a
		}
		correct = correct && a.correct
	}
	return attachment{correct: correct}
}

// failedCheck gives the check that matters most among those that a pod does not pass: a fault that may be repaired,
// then one that is only reported, and then a doubt.
func (o observation) failedCheck(p runningPod) (failed check, a attachment, found bool) {
	for _, c := range o.checksFor(p) {
		next := c.attachmentOf(p)
		// A sandbox that came after the CNI was ready would get the same network a second time, whatever is missing.
		if next.correct || !c.cached(p.wiring).known() && c.pod != nil && !p.sandbox.Created.Before(c.readySince) {
			continue
		}
		if !found || next.known() && (!a.known() || c.repair && !failed.repair) {
			failed, a, found = c, next, true
		}
	}
	return failed, a, found
}

// judge gives no verdict for a pod that is fine. Garbage may be replaced only if repair is set.
func (o observation) judge(p runningPod) (f report.Finding, repair bool) {
	c, a, found := o.failedCheck(p)
	if !found || !a.known() && o.ownNetwork(p) != "" {
		return report.Finding{}, false
	}
	name := p.pod.Namespace + "/" + p.pod.Name
	f = report.Finding{Kind: Kind, Name: name, Pod: name}
	if !a.known() {
		f.Verdict, f.Reason = report.Unknown, reasonWiringUnknown
		f.Message = fmt.Sprintf("nothing shows whether sandbox %.12s was wired with %s", p.sandbox.ID, c.name)
		return f, false
	}
	message := []string{fmt.Sprintf("sandbox %.12s was wired without %s: %s", p.sandbox.ID, c.name, a.fault)}
	var why string
	if f.Verdict, f.Reason, why = o.exemption(p, c); why != "" {
		message = append(message, why)
	}
	if !c.repair && (f.Reason == reasonMiswired || f.Reason == reasonWouldLoseData) {
		message = append(message, "it is only reported unless the agent has --cni-plugin "+c.plugin)
	}
	f.Message = strings.Join(message, "; ")
	return f, c.repair
}

// exemption says whether a pod that has failed a check must stay, and why.
func (o observation) exemption(p runningPod, failed check) (report.Verdict, report.Reason, string) {
	pod := p.pod
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	switch volume := emptyDirOnDisk(pod); {
	case o.ownNetwork(p) != "":
		return report.Keep, reasonOwnNetwork, o.ownNetwork(p)
	case object.OptedOut(pod) || p.sandbox.OptedOut:
		return report.Keep, reasonOptedOut, "the pod is marked " + object.KeepKey
	case failed.owns(pod) || slices.ContainsFunc(o.checks, func(c check) bool { return c.repair && c.needed == nil && c.owns(pod) }):
		// A mesh's own pod needs the real network like any other.
		return report.Keep, reasonExempt, "it is a part of the CNI"
	case string(pod.UID) == o.ownPodUID || pod.Labels["app.kubernetes.io/name"] == "swab":
		return report.Keep, reasonExempt, "it is a part of swab"
	case static:
		return report.Stuck, reasonWouldNotComeBack, "it is static, so move its manifest away and back"
	case metav1.GetControllerOf(pod) == nil:
		return report.Stuck, reasonWouldNotComeBack, "it has no controller, so delete it and create it again"
	case volume != "" && !o.emptyDir:
		return report.Stuck, reasonWouldLoseData, fmt.Sprintf("it would lose its emptyDir %q, so delete it yourself or give the agent --cni-repair-emptydir", volume)
	default:
		return report.Garbage, reasonMiswired, ""
	}
}

func emptyDirOnDisk(pod *corev1.Pod) string {
	for _, volume := range pod.Spec.Volumes {
		if volume.EmptyDir != nil && volume.EmptyDir.Medium == corev1.StorageMediumDefault && !isMeshVolume(pod, volume.Name) {
			return volume.Name
		}
	}
	return ""
}

func (o observation) findings() (findings []report.Finding) {
	for _, p := range o.pods {
		if f, _ := o.judge(p); f.Verdict != "" {
			findings = append(findings, f)
		}
	}
	return findings
}

// allWell overlooks pods that have a network of their own, which may be there for good.
func (o observation) allWell() bool {
	return !slices.ContainsFunc(o.findings(), func(f report.Finding) bool { return f.Reason != reasonOwnNetwork })
}

// mayRepair is false if all findings are only for the report, as they can be for as long as their pods live.
func (o observation) mayRepair() bool {
	return slices.ContainsFunc(o.pods, func(p runningPod) bool {
		f, repair := o.judge(p)
		return repair && f.Reason != reasonOwnNetwork
	})
}

func (o observation) sandboxIDs() []string {
	ids := make([]string, len(o.pods))
	for i, p := range o.pods {
		ids[i] = p.sandbox.ID
	}
	return ids
}

// cniPods identifies the pods of the CNIs that repair acts for.
func (o observation) cniPods() types.UID {
	var uids []string
	for _, c := range o.checks {
		if c.repair && c.pod != nil {
			uids = append(uids, string(c.pod.UID))
		}
	}
	return types.UID(strings.Join(uids, ","))
}
