//go:build linux

package cnirepair

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/report"
)

// Kind is the kind of this package's findings. Their names are pods' "namespace/name".
const Kind = "cni"

const (
	reasonMiswired      report.Reason = "Miswired"
	reasonWouldNotCome  report.Reason = "WouldNotComeBack"
	reasonExempt        report.Reason = "Exempt"
	reasonOptedOut      report.Reason = "OptedOut"
	reasonHalted        report.Reason = "RepairHalted"
	reasonWiringUnknown report.Reason = "WiringUnknown"
)

// subject is a running pod on the pod network, with its current sandbox.
type subject struct {
	pod     *corev1.Pod
	sandbox cri.Sandbox
	cached  wiring
}

// situation is all that the judge knows.
type situation struct {
	expected     Expected
	provider     provider
	nodeOptedOut bool
	ownPodUID    string
	subjects     []subject
}

// wiringOf asks the cache first, and Calico's annotations only where that cannot tell.
func (s situation) wiringOf(sub subject) wiring {
	if sub.cached.known() || !s.provider.annotates {
		return sub.cached
	}
	return annotatedWiring(sub.pod, sub.sandbox.ID)
}

// judge gives no verdict for a pod that is fine.
func (s situation) judge(sub subject) report.Finding {
	pod, w := sub.pod, s.wiringOf(sub)
	// A sandbox that came after the CNI was ready would be wired no better a second time, whatever is missing.
	if w.right || !sub.cached.known() && !sub.sandbox.Created.Before(s.provider.readySince) {
		return report.Finding{}
	}
	name := pod.Namespace + "/" + pod.Name
	f := report.Finding{Kind: Kind, Name: name, Pod: name, Verdict: report.Garbage, Reason: reasonMiswired}
	f.Message = fmt.Sprintf("sandbox %.12s was wired without %s: %s", sub.sandbox.ID, s.expected, w.fault)
	but := func(verdict report.Verdict, reason report.Reason, why string) {
		f.Verdict, f.Reason, f.Message = verdict, reason, f.Message+"; "+why
	}
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	switch {
	case !w.known():
		f.Verdict, f.Reason = report.Unknown, reasonWiringUnknown
		f.Message = fmt.Sprintf("sandbox %.12s is older than the CNI's pod, and nothing shows what wired it", sub.sandbox.ID)
	case s.nodeOptedOut || object.OptedOut(pod) || sub.sandbox.OptedOut:
		but(report.Keep, reasonOptedOut, "the pod or the node is marked "+object.KeepKey)
	case s.expected.owns(pod):
		but(report.Keep, reasonExempt, "it is a part of the CNI")
	case string(pod.UID) == s.ownPodUID || pod.Labels["app.kubernetes.io/name"] == "swab":
		but(report.Keep, reasonExempt, "it is a part of swab")
	case static:
		but(report.Stuck, reasonWouldNotCome, "it is static, so move its manifest away and back")
	case metav1.GetControllerOf(pod) == nil:
		but(report.Stuck, reasonWouldNotCome, "it has no controller, so delete it and create it again")
	}
	return f
}
