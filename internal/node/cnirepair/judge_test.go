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
	good, bad = wiredWith("calico"), wiredWith("bridge")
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
func podIn(sandbox string, cached wiring) runningPod {
	return runningPod{
		pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: sandbox, UID: types.UID(sandbox), OwnerReferences: []metav1.OwnerReference{{UID: "web", Controller: new(true)}},
		}},
		sandbox: state.Sandbox{ID: sandbox, PodUID: sandbox, Ready: true, Created: cniReady.Add(-time.Minute)}, wiring: cached,
	}
}

func observed(pods ...runningPod) observation {
	return observation{readiness: readiness{checks: checksOf(Expected{}, calicoPod())}, pods: pods}
}

func checksOf(e Expected, pods ...corev1.Pod) (checks []check) {
	for _, r := range e.requirements(pods) {
		checks = append(checks, r.status(pods, cni.Config{}))
	}
	return checks
}

// chain is a network that is named after its first plugin.
func chain(plugins ...string) cni.Config {
	config := cni.Config{Name: plugins[0]}
	for _, plugin := range plugins {
		config.Plugins = append(config.Plugins, cni.Config{Type: plugin})
	}
	return config
}

func wiredWith(plugins ...string) wiring { return wiring{networks: []cni.Config{chain(plugins...)}} }

// daemon is the ready pod of a CNI other than Calico.
func daemon(key, value string, changes ...func(*corev1.Pod)) corev1.Pod {
	pod := calicoPod(changes...)
	pod.Labels = map[string]string{key: value}
	return pod
}

// judged also checks that the watch's copy of the pod gets the same finding.
func judged(t *testing.T, o observation, p runningPod) (report.Finding, bool) {
	t.Helper()
	f, repair := o.judge(p)
	p.pod = new(TrimPod(p.pod))
	if trimmed, _ := o.judge(p); trimmed != f {
		t.Errorf("the pod gave %+v, and once trimmed %+v", f, trimmed)
	}
	return f, repair
}

// outcome is a finding's verdict, reason and result, or "" for a pod that is fine.
func outcome(f report.Finding) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", f.Verdict, f.Reason, f.Result))
}

func TestJudge(t *testing.T) {
	type change func(*observation, *runningPod)
	nothing := func(*observation, *runningPod) {}
	annotated := func(annotations map[string]string) change {
		return func(o *observation, p *runningPod) { o.checks[0].annotates, p.pod.Annotations = true, annotations }
	}
	labelled := func(key, value string) change {
		return func(_ *observation, p *runningPod) { p.pod.Labels = map[string]string{key: value} }
	}
	emptyDir := func(name string, medium corev1.StorageMedium, containers ...corev1.Container) change {
		return func(_ *observation, p *runningPod) {
			p.pod.Spec.Containers = containers
			p.pod.Spec.Volumes = []corev1.Volume{{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium}}}}
		}
	}
	handler := func(name string, config cni.Config) change {
		return func(o *observation, p *runningPod) {
			o.byHandler, p.sandbox.Handler = map[string]cni.Config{"kata": config}, name
		}
	}
	sidecar := corev1.Container{Name: istioProxy}
	for name, test := range map[string]struct {
		cached wiring
		change change
		want   string
	}{
		"replaces a pod that the cache shows on another network":  {bad, nothing, "garbage Miswired"},
		"replaces it even if it is newer than the CNI":            {bad, func(_ *observation, p *runningPod) { p.sandbox.Created = cniReady }, "garbage Miswired"},
		"replaces it whatever its annotations say":                {bad, annotated(map[string]string{calicoAddress: "a"}), "garbage Miswired"},
		"replaces a pod without Calico's annotations":             {wiring{}, annotated(nil), "garbage Miswired"},
		"replaces a pod with another sandbox's annotations":       {wiring{}, annotated(map[string]string{calicoAddress: "a", calicoSandbox: "old"}), "garbage Miswired"},
		"does not replace a pod on the expected network":          {good, annotated(nil), ""},
		"does not replace an annotated pod":                       {wiring{}, annotated(map[string]string{calicoAddress: "a", calicoSandbox: "a"}), ""},
		"does not replace a pod that an old Calico annotated":     {wiring{}, annotated(map[string]string{calicoAddress: "a"}), ""},
		"does not go by annotations for a pod newer than the CNI": {wiring{}, func(o *observation, p *runningPod) { o.checks[0].annotates, p.sandbox.Created = true, cniReady }, ""},
		"does not go by annotations that Calico never writes":     {wiring{}, nothing, "unknown WiringUnknown"},
		"does not replace a pod that opted out":                   {bad, labelled("swab.dev/keep", "true"), "keep OptedOut"},
		"does not replace a pod whose sandbox opted out":          {bad, func(_ *observation, p *runningPod) { p.sandbox.OptedOut = true }, "keep OptedOut"},
		"does not replace Typha":                                  {bad, labelled("k8s-app", "calico-typha"), "keep Exempt"},
		"does not replace the named CNI's pod": {bad, func(o *observation, p *runningPod) {
			o.checks, p.pod.Labels = checksOf(cilium, daemon("app", "cilium")), map[string]string{"app": "cilium"}
		}, "keep Exempt"},
		"does not replace the agent's own pod":        {bad, func(o *observation, _ *runningPod) { o.ownPodUID = "a" }, "keep Exempt"},
		"does not replace another part of swab":       {bad, labelled("app.kubernetes.io/name", "swab"), "keep Exempt"},
		"does not replace a static pod":               {bad, annotated(map[string]string{corev1.MirrorPodAnnotationKey: "x"}), "stuck WouldNotComeBack"},
		"does not replace a pod without a controller": {bad, func(_ *observation, p *runningPod) { p.pod.OwnerReferences = nil }, "stuck WouldNotComeBack"},

		"does not replace a pod with an emptyDir on disk": {bad, emptyDir("data", ""), "stuck WouldLoseData"},
		"replaces it if that is allowed":                  {bad, func(o *observation, p *runningPod) { emptyDir("data", "")(o, p); o.emptyDir = true }, "garbage Miswired"},
		"replaces a pod with an emptyDir in memory":       {bad, emptyDir("data", corev1.StorageMediumMemory), "garbage Miswired"},
		"replaces a pod whose emptyDir is its sidecar's":  {bad, emptyDir("istio-data", "", sidecar), "garbage Miswired"},
		"does not go by that name without the sidecar":    {bad, emptyDir("istio-data", ""), "stuck WouldLoseData"},
		"does not take every emptyDir for the sidecar's":  {bad, emptyDir("data", "", sidecar), "stuck WouldLoseData"},

		"does not replace a pod that chose its network":           {bad, annotated(map[string]string{multusDefaultNetwork: "other"}), "keep OwnNetwork"},
		"does not replace it for lacking Calico's annotations":    {wiring{}, annotated(map[string]string{multusDefaultNetwork: "other"}), "keep OwnNetwork"},
		"judges a pod by the directory of its RuntimeClass":       {bad, handler("kata", chain("bridge")), ""},
		"does not replace a pod that differs from that directory": {good, handler("kata", chain("ptp")), "keep OwnNetwork"},
		"does not replace a pod if that directory is empty":       {bad, handler("kata", cni.Config{}), ""},
		"has no doubts about a pod of that RuntimeClass":          {wiring{}, handler("kata", chain("ptp")), ""},
		"replaces a pod whose RuntimeClass has no directory":      {bad, handler("gvisor", chain("bridge")), "garbage Miswired"},
	} {
		t.Run(name, func(t *testing.T) {
			o, p := observed(), podIn("a", test.cached)
			test.change(&o, &p)
			if f, repair := judged(t, o, p); outcome(f) != test.want || f.Verdict == report.Garbage && !repair {
				t.Errorf("got %+v, %v; want %q", f, repair, test.want)
			}
		})
	}
}

func TestOnlyCalicoIsRepairedWithoutBeingNamed(t *testing.T) {
	ciliumPod, flannelPod, istioPod := daemon("k8s-app", "cilium"), daemon("app", "flannel"), daemon("k8s-app", "istio-cni-node")
	for name, test := range map[string]struct {
		expected Expected
		daemons  []corev1.Pod
		cached   wiring
		repair   bool
		// want is a part of the message.
		want string
	}{
		"Calico":                              {Expected{}, []corev1.Pod{calicoPod()}, bad, true, "without Calico"},
		"Cilium":                              {Expected{}, []corev1.Pod{ciliumPod}, bad, false, "unless the agent has --cni-plugin cilium-cni"},
		"Flannel":                             {Expected{}, []corev1.Pod{flannelPod}, bad, false, "unless the agent has --cni-plugin flannel"},
		"Istio after Calico":                  {Expected{}, []corev1.Pod{calicoPod(), istioPod}, good, false, "unless the agent has --cni-plugin istio-cni"},
		"Linkerd":                             {Expected{}, []corev1.Pod{daemon("k8s-app", "linkerd-cni")}, good, false, "unless the agent has --cni-plugin linkerd-cni"},
		"Calico, though Istio is missing too": {Expected{}, []corev1.Pod{calicoPod(), istioPod}, bad, true, "without Calico"},
		"Calico beside a named network":       {cilium, []corev1.Pod{calicoPod(), daemon("app", "cilium")}, wiredWith("cilium"), false, "--cni-plugin calico"},
		"Calico beside a named plugin":        {Expected{Plugins: []string{"istio-cni"}}, []corev1.Pod{calicoPod(), istioPod}, wiredWith("bridge", "istio-cni"), true, "without Calico"},
		"Cilium, once it is named":            {Expected{Plugins: []string{"cilium-cni"}}, []corev1.Pod{ciliumPod}, wiredWith("aws-cni"), true, "without Cilium"},
		"Cilium, when only Istio is named":    {Expected{Plugins: []string{"istio-cni"}}, []corev1.Pod{ciliumPod, istioPod}, wiredWith("bridge", "istio-cni"), false, "--cni-plugin cilium-cni"},
		"a plugin that swab does not know":    {Expected{Plugins: []string{"mine"}}, nil, bad, true, "without the plugin mine"},
	} {
		p := podIn("a", test.cached)
		p.pod.Annotations, p.pod.Spec.Containers = map[string]string{istioSidecar: "{}"}, []corev1.Container{{Name: istioProxy}, {Name: linkerdProxy}}
		o := observation{readiness: readiness{checks: checksOf(test.expected, test.daemons...)}}
		f, repair := judged(t, o, p)
		if outcome(f) != "garbage Miswired" || repair != test.repair || !strings.Contains(f.Message, test.want) || strings.Contains(f.Message, "only reported") == repair {
			t.Errorf("%s: got %+v, %v", name, f, repair)
		}
		if halts := o.attachmentOf(p).fault != ""; halts != test.repair {
			t.Errorf("%s: a new pod like it would halt repair: %v", name, halts)
		}
	}
}

func TestWhichPodsNeedAMeshsPlugin(t *testing.T) {
	type containers = []corev1.Container
	injected, ambient := map[string]string{istioSidecar: "{}"}, map[string]string{istioAmbient: "enabled"}
	istio, linkerd := containers{{Name: istioProxy, Args: []string{"proxy", "sidecar"}}}, containers{{Name: linkerdProxy}}
	ended := func(name string, code int32) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{{Name: name, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}}}
	}
	o := observation{readiness: readiness{checks: checksOf(Expected{}, daemon("k8s-app", "istio-cni-node"), daemon("k8s-app", "linkerd-cni"))}}
	for name, test := range map[string]struct {
		annotations map[string]string
		main, init  containers
		statuses    []corev1.ContainerStatus
		attempt     uint32
		want        bool
	}{
		"not a pod outside the mesh":              {attempt: 1},
		"Istio's sidecar":                         {annotations: injected, main: istio, want: true},
		"Istio's sidecar as an init container":    {annotations: injected, init: istio, want: true},
		"a sidecar whose validator failed":        {annotations: injected, main: istio, statuses: ended(istioValidator, 126), want: true},
		"not one whose validator succeeded":       {annotations: injected, main: istio, statuses: ended(istioValidator, 0)},
		"not one that has istio-init":             {annotations: injected, main: istio, init: containers{{Name: istioInit}}},
		"not a proxy that was not injected":       {main: istio},
		"not a sidecar that needs no redirection": {annotations: injected, main: containers{{Name: istioProxy, Env: []corev1.EnvVar{istioNoRedirection}}}},
		"not a gateway":                           {annotations: injected, main: containers{{Name: istioProxy, Args: []string{"proxy", "router"}}}},
		"an ambient pod in a later sandbox":       {annotations: ambient, attempt: 1, want: true},
		"not an ambient pod enrolled as it ran":   {annotations: ambient},
		"Linkerd's sidecar":                       {main: linkerd, want: true},
		"not one that has linkerd-init":           {main: linkerd, init: containers{{Name: linkerdInit}}},
		"not one that Linkerd has validated":      {main: linkerd, statuses: ended(linkerdValidator, 0)},
	} {
		p := podIn("a", good)
		p.pod.Annotations, p.pod.Spec.Containers, p.pod.Spec.InitContainers = test.annotations, test.main, test.init
		p.pod.Status.InitContainerStatuses, p.sandbox.Attempt = test.statuses, test.attempt
		if f, _ := judged(t, o, p); (f.Verdict != "") != test.want {
			t.Errorf("%s: got %+v", name, f)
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
		if got := checksOf(test.expected, test.pods...); (len(got) > 0 && got[0].readySince.Equal(cniReady)) != test.ready {
			t.Errorf("%s: got %+v", name, got)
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
		if got := known[0].status([]corev1.Pod{TrimPod(&pod)}, cni.Config{Plugins: []cni.Config{test.plugin}}); got.annotates != test.want {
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

func TestAnAmbientPodThatIsOlderThanIstioWasEnrolledAsItRan(t *testing.T) {
	p := podIn("a", good)
	p.pod.Annotations, p.sandbox.Attempt, p.sandbox.Created = map[string]string{istioAmbient: "enabled"}, 1, time.Unix(1000, 0)
	for installed, want := range map[int64]bool{999: true, 1001: false} {
		istio := daemon("k8s-app", "istio-cni-node")
		istio.CreationTimestamp = metav1.Unix(installed, 0)
		if got := needsIstio(p, new(TrimPod(&istio))); got != want {
			t.Errorf("with Istio installed at %d: got %v", installed, got)
		}
	}
}
