package cnirepair

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

var (
	cniReady  = time.Unix(1000, 0)
	keepMark  = map[string]string{"swab.dev/keep": "true"}
	good, bad = attachment{correct: true}, attachment{fault: "x"}
	cilium    = Expected{Network: "cilium", Pods: labels.SelectorFromSet(labels.Set{"app": "cilium"})}
)

func calicoPod(changes ...func(*corev1.Pod)) corev1.Pod {
	pod := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "calico", UID: "cni", Labels: map[string]string{"k8s-app": "calico-node"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}},
		},
		Spec:   corev1.PodSpec{HostNetwork: true},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(cniReady)}}},
	}
	for _, change := range changes {
		change(&pod)
	}
	return pod
}

func notReady(pod *corev1.Pod) { pod.Status.Conditions[0].Status = corev1.ConditionFalse }

// podIn is a pod of one ReplicaSet, named like its sandbox, which is older than the CNI.
func podIn(sandbox string, cached attachment) runningPod {
	return runningPod{
		pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: sandbox, UID: types.UID(sandbox), OwnerReferences: []metav1.OwnerReference{{UID: "web", Controller: new(true)}},
		}},
		sandbox: state.Sandbox{ID: sandbox, PodUID: sandbox, Ready: true, Created: cniReady.Add(-time.Minute)}, cached: cached,
	}
}

func observed(pods ...runningPod) observation {
	return observation{cni: cniStatus{pod: new(calicoPod()), readySince: cniReady}, pods: pods}
}

// outcome is a finding's verdict, reason and result, or "" for a pod that is fine.
func outcome(f report.Finding) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", f.Verdict, f.Reason, f.Result))
}

func TestJudge(t *testing.T) {
	type change func(*observation, *runningPod)
	nothing := func(*observation, *runningPod) {}
	annotated := func(annotations map[string]string) change {
		return func(o *observation, p *runningPod) { o.cni.annotates, p.pod.Annotations = true, annotations }
	}
	labelled := func(key, value string) change {
		return func(_ *observation, p *runningPod) { p.pod.Labels = map[string]string{key: value} }
	}
	for name, test := range map[string]struct {
		cached attachment
		change change
		want   string
	}{
		"replaces a pod that the cache shows on another network":  {bad, nothing, "garbage Miswired"},
		"replaces it even if it is newer than the CNI":            {bad, func(_ *observation, p *runningPod) { p.sandbox.Created = cniReady }, "garbage Miswired"},
		"replaces it whatever its annotations say":                {bad, annotated(map[string]string{calicoAddress: "a"}), "garbage Miswired"},
		"replaces a pod without Calico's annotations":             {attachment{}, annotated(nil), "garbage Miswired"},
		"replaces a pod with another sandbox's annotations":       {attachment{}, annotated(map[string]string{calicoAddress: "a", calicoSandbox: "old"}), "garbage Miswired"},
		"does not replace a pod on the expected network":          {good, annotated(nil), ""},
		"does not replace an annotated pod":                       {attachment{}, annotated(map[string]string{calicoAddress: "a", calicoSandbox: "a"}), ""},
		"does not replace a pod that an old Calico annotated":     {attachment{}, annotated(map[string]string{calicoAddress: "a"}), ""},
		"does not go by annotations for a pod newer than the CNI": {attachment{}, func(o *observation, p *runningPod) { o.cni.annotates, p.sandbox.Created = true, cniReady }, ""},
		"does not go by annotations that Calico never writes":     {attachment{}, nothing, "unknown WiringUnknown"},
		"does not replace a pod that opted out":                   {bad, labelled("swab.dev/keep", "true"), "keep OptedOut"},
		"does not replace a pod whose sandbox opted out":          {bad, func(_ *observation, p *runningPod) { p.sandbox.OptedOut = true }, "keep OptedOut"},
		"does not replace a pod on a node that opted out":         {bad, func(o *observation, _ *runningPod) { o.nodeOptedOut = true }, "keep OptedOut"},
		"does not replace Typha":                                  {bad, labelled("k8s-app", "calico-typha"), "keep Exempt"},
		"does not replace the named CNI's pod": {bad, func(o *observation, p *runningPod) {
			o.expected, p.pod.Labels = cilium, map[string]string{"app": "cilium"}
		}, "keep Exempt"},
		"does not replace the agent's own pod":        {bad, func(o *observation, _ *runningPod) { o.ownPodUID = "a" }, "keep Exempt"},
		"does not replace another part of swab":       {bad, labelled("app.kubernetes.io/name", "swab"), "keep Exempt"},
		"does not replace a static pod":               {bad, annotated(map[string]string{corev1.MirrorPodAnnotationKey: "x"}), "stuck WouldNotComeBack"},
		"does not replace a pod without a controller": {bad, func(_ *observation, p *runningPod) { p.pod.OwnerReferences = nil }, "stuck WouldNotComeBack"},
	} {
		o, p := observed(), podIn("a", test.cached)
		test.change(&o, &p)
		f := o.judge(p)
		if outcome(f) != test.want {
			t.Errorf("%s: got %+v, want %q", name, f, test.want)
		}
		if p.pod = new(TrimPod(p.pod)); o.judge(p) != f {
			t.Errorf("%s: the trimmed pod gave %+v", name, o.judge(p))
		}
	}
}

func TestTrimPodIgnoresChangesThatDoNotMatter(t *testing.T) {
	before := calicoPod(func(pod *corev1.Pod) { pod.Annotations = map[string]string{"a": "1"} })
	after := calicoPod(func(pod *corev1.Pod) {
		pod.ResourceVersion, pod.Annotations, pod.Status.Conditions[0].Message = "2", map[string]string{"a": "2"}, "x"
	})
	if !reflect.DeepEqual(TrimPod(&before), TrimPod(&after)) {
		t.Errorf("%+v differs from %+v", TrimPod(&before), TrimPod(&after))
	}
	if after.Status.PodIPs = []corev1.PodIP{{IP: "10.0.0.2"}}; reflect.DeepEqual(TrimPod(&before), TrimPod(&after)) {
		t.Error("a new address does not show")
	}
}

func TestWhenTheCNIIsReady(t *testing.T) {
	only := func(change func(*corev1.Pod)) []corev1.Pod { return []corev1.Pod{calicoPod(change)} }
	asCilium := func(pod *corev1.Pod) { pod.Labels = map[string]string{"app": "cilium"} }
	for name, test := range map[string]struct {
		expected Expected
		pods     []corev1.Pod
		ready    bool
	}{
		"Calico":                                 {pods: []corev1.Pod{calicoPod()}, ready: true},
		"Canal":                                  {pods: only(func(pod *corev1.Pod) { pod.Labels["k8s-app"] = "canal" }), ready: true},
		"a named CNI":                            {expected: cilium, pods: only(asCilium), ready: true},
		"beside a finished pod":                  {pods: append(only(func(pod *corev1.Pod) { notReady(pod); pod.Status.Phase = corev1.PodFailed }), calicoPod()), ready: true},
		"not with another CNI's pod":             {expected: cilium, pods: []corev1.Pod{calicoPod()}},
		"not while one of two pods is not ready": {pods: []corev1.Pod{calicoPod(), calicoPod(notReady)}},
		"not while its pod terminates":           {pods: only(func(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{} })},
		"not by the label on the pod network":    {pods: only(func(pod *corev1.Pod) { pod.Spec.HostNetwork = false })},
		"not by the label without a DaemonSet":   {pods: only(func(pod *corev1.Pod) { pod.OwnerReferences[0].Kind = "Job" })},
	} {
		if got := test.expected.status(test.pods, cni.Config{}); got.readySince.Equal(cniReady) != test.ready {
			t.Errorf("%s: ready since %v", name, got.readySince)
		}
	}
}

func TestWhenCalicoWritesAnnotations(t *testing.T) {
	for name, test := range map[string]struct {
		plugin   cni.Config
		variable string
		want     bool
	}{
		"the plugin says so":      {cni.Config{Datastore: "kubernetes"}, "", true},
		"the pod says so":         {cni.Config{}, "Kubernetes", true},
		"not by default":          {cni.Config{}, "", false},
		"not if they disagree":    {cni.Config{Datastore: "kubernetes"}, "etcdv3", false},
		"not with etcd endpoints": {cni.Config{EtcdEndpoints: "x"}, "kubernetes", false},
	} {
		pod := calicoPod()
		pod.Spec.Containers = []corev1.Container{{Env: []corev1.EnvVar{{Name: "DATASTORE_TYPE", Value: test.variable}}}}
		if got := (Expected{}).status([]corev1.Pod{pod}, cni.Config{Plugins: []cni.Config{test.plugin}}); got.annotates != test.want {
			t.Errorf("%s: got %v", name, got.annotates)
		}
	}
}

func TestWhichSandboxIsJudged(t *testing.T) {
	first := state.Sandbox{ID: "first", PodUID: "a", Ready: true, Created: cniReady}
	second := state.Sandbox{ID: "second", PodUID: "a", Ready: true, Attempt: 1}
	plain := metav1.ObjectMeta{UID: "a"}
	for name, test := range map[string]struct {
		pod       corev1.Pod
		sandboxes []state.Sandbox
		want      string
	}{
		"the latest attempt, whatever the clock says": {corev1.Pod{ObjectMeta: plain}, []state.Sandbox{second, first}, "second"},
		"a static pod's":                 {corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "a"}}}, []state.Sandbox{first}, "first"},
		"none if the latest has stopped": {corev1.Pod{ObjectMeta: plain}, []state.Sandbox{first, {PodUID: "a", Attempt: 1}}, ""},
		"none on the host's network":     {corev1.Pod{ObjectMeta: plain, Spec: corev1.PodSpec{HostNetwork: true}}, []state.Sandbox{first}, ""},
		"none of a finished pod":         {corev1.Pod{ObjectMeta: plain, Status: corev1.PodStatus{Phase: corev1.PodSucceeded}}, []state.Sandbox{first}, ""},
		"none of a terminating pod":      {corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "a", DeletionTimestamp: &metav1.Time{}}}, []state.Sandbox{first}, ""},
	} {
		if got := observed(runningPods(test.sandboxes, []corev1.Pod{test.pod})...).sandboxIDs(); strings.Join(got, ",") != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
