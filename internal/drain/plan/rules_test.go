package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func labelled(key, value string) podChange {
	return func(pod *corev1.Pod) { metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value) }
}

func emptyDirs(names ...string) podChange {
	return func(pod *corev1.Pod) {
		for _, name := range names {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		}
	}
}

// decision is "ACTION WAVE REASON", and then what the rule chose and the mark.
func decision(options Options, pod *corev1.Pod) string {
	namespaces := map[string]labels.Set{"default": {"team": "shop"}}
	item := classifier{Options: &options, node: testNode("node1"), namespaces: namespaces, started: start.Add(-time.Hour), clock: &clock{now: start}}.one(pod).item()
	text := fmt.Sprint(item.Action, " ", item.Wave, " ", item.Reason)
	if item.Rule > 0 {
		text += fmt.Sprintf(" (%d: %s)", item.Rule, item.RuleChose)
	}
	return strings.Join(strings.Fields(text+" "+item.Mark), " ")
}

func TestRules(t *testing.T) {
	web, shop, last := labels.Set{"app": "web"}.AsSelector(), labels.Set{"team": "shop"}.AsSelector(), new(int64(-9))
	ofDeployment := func(pod *corev1.Pod) {
		pod.OwnerReferences[0].Name, pod.Labels = "web-5d", map[string]string{"pod-template-hash": "5d"}
	}
	const untouched, skipped = "evict 0 InOrder", "stay RuleSkips (1: skip)"
	for name, c := range map[string]struct {
		rules Rules
		pod   *corev1.Pod
		want  string
	}{
		"the first match wins":                  {Rules{{Namespace: "other", Action: Skip}, {Selector: web, Priority: last}, {Action: Skip}}, replica("p", app("web")), "evict -9 InOrder (2: priority -9)"},
		"every condition must hold":             {Rules{{Namespace: "default", Selector: web, Action: Skip}}, replica("p"), untouched},
		"a namespace's labels":                  {Rules{{NamespaceSelector: shop, Action: Skip}}, replica("p"), skipped},
		"not the pod's":                         {Rules{{NamespaceSelector: web, Action: Skip}}, replica("p", app("web")), untouched},
		"the owner's kind":                      {Rules{{OwnerKind: "replicaset", Action: Skip}}, replica("p"), skipped},
		"a Deployment":                          {Rules{{OwnerKind: "Deployment", Action: Skip}}, replica("p", ofDeployment), skipped},
		"a plain ReplicaSet is none":            {Rules{{OwnerKind: "Deployment", Action: Skip}}, replica("p"), untouched},
		"a bare pod has no owner":               {Rules{{OwnerKind: "Job", Action: Skip}}, testPod("p", ""), "refuse 0 NoController"},
		"the pod's priority wins":               {Rules{{Priority: last, Action: Delete}}, replica("p", priority(3)), "delete 3 InOrder (1: delete)"},
		"and its word on eviction":              {Rules{{Action: Delete}}, replica("p", annotated(DisableEvictionKey, "false")), untouched},
		"in both directions":                    {Rules{{Action: Evict}}, replica("p", annotated(DisableEvictionKey, "true")), "delete 0 InOrder"},
		"a priority takes a daemon along":       {Rules{{Priority: last}}, daemon("p"), "evict -9 InOrder (1: priority -9)"},
		"an action does not":                    {Rules{{Action: Delete}}, daemon("p"), "stay DaemonSetPod"},
		"a skipped pod is no reason to refuse":  {Rules{{Action: Skip}}, testPod("p", "", priority("x")), skipped},
		"a pod may finish":                      {Rules{{Action: Wait}}, testPod("p", "", emptyDirs("a")), "wait 0 WaitsToFinish (1: wait)"},
		"and then goes":                         {Rules{{Action: Wait}}, replica("p", phase(corev1.PodSucceeded)), "evict 0 InOrder (1: wait)"},
		"or when its time is up":                {Rules{{Action: Wait, Timeout: time.Hour}}, replica("p"), "evict 0 InOrder (1: wait)"},
		"a wait that would end in a refusal":    {Rules{{Action: Wait, Timeout: 2 * time.Hour}}, replica("p", emptyDirs("a")), "refuse 0 LocalData (1: wait)"},
		"every emptyDir may go":                 {Rules{{AllEmptyDirs: true}}, replica("p", emptyDirs("a", "b")), "evict 0 InOrder (1: deleteEmptyDir)"},
		"or the named ones":                     {Rules{{EmptyDirs: []string{"a", "c"}}}, replica("p", emptyDirs("a")), "evict 0 InOrder (1: deleteEmptyDir)"},
		"and no other":                          {Rules{{EmptyDirs: []string{"a"}}}, replica("p", emptyDirs("a", "b")), "refuse 0 LocalData (1: deleteEmptyDir)"},
		"which does not allow a bare pod to go": {Rules{{AllEmptyDirs: true}}, testPod("p", ""), "refuse 0 NoController (1: deleteEmptyDir)"},
	} {
		if got := decision(Options{Rules: c.rules}, c.pod); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestMarks(t *testing.T) {
	startedAgo := func(ago time.Duration) podChange {
		return func(pod *corev1.Pod) { pod.Status.StartTime = &metav1.Time{Time: start.Add(-ago)} }
	}
	karpenter := func(value string) podChange { return annotated(doNotDisruptKey, value) }
	honour, safe := Options{HonorMarks: true, HonorSafeToEvict: true}, annotated(safeToEvictKey, "true")
	const waits = "wait 0 DoNotDisrupt "
	for name, c := range map[string]struct {
		options Options
		pod     *corev1.Pod
		want    string
	}{
		"do-not-disrupt":                {honour, replica("p", karpenter("true")), waits + doNotDisruptKey + "=true"},
		"is only shown without a flag":  {Options{}, replica("p", karpenter("true")), "evict 0 InOrder " + doNotDisruptKey + "=true"},
		"for a time":                    {honour, replica("p", karpenter("1h"), startedAgo(time.Minute)), waits + doNotDisruptKey + "=1h"},
		"that has not begun":            {honour, replica("p", karpenter("1h")), waits + doNotDisruptKey + "=1h"},
		"that is over":                  {honour, replica("p", karpenter("1h"), startedAgo(time.Hour)), "evict 0 InOrder"},
		"a value that Karpenter drops":  {honour, replica("p", karpenter("yes")), "evict 0 InOrder"},
		"a finished pod goes":           {honour, replica("p", karpenter("true"), phase(corev1.PodFailed)), "evict 0 InOrder " + doNotDisruptKey + "=true"},
		"a daemon is not waited for":    {honour, daemon("p", karpenter("true")), "stay DaemonSetPod " + doNotDisruptKey + "=true"},
		"not safe to evict":             {honour, replica("p", annotated(safeToEvictKey, "false")), waits + safeToEvictKey + "=false"},
		"safe to evict":                 {honour, testPod("p", "", safe, emptyDirs("a")), "evict 0 InOrder " + safeToEvictKey + "=true"},
		"needs its own consent":         {Options{HonorMarks: true}, testPod("p", "", safe), "refuse 0 NoController " + safeToEvictKey + "=true"},
		"and loses to a stricter mark":  {honour, replica("p", safe, karpenter("true")), waits + doNotDisruptKey + "=true"},
		"wait-completed":                {honour, replica("p", labelled(clusterAPIKey, "wait-completed")), waits + clusterAPIKey + "=wait-completed"},
		"skip":                          {honour, replica("p", labelled(clusterAPIKey, "skip"), priority(1)), "stay MarkSkips " + clusterAPIKey + "=skip"},
		"a mark outlasts a rule's wait": {Options{HonorMarks: true, Rules: Rules{{Action: Wait, Timeout: time.Minute}}}, replica("p", karpenter("true")), waits + "(1: wait) " + doNotDisruptKey + "=true"},
	} {
		if got := decision(c.options, c.pod); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAWaitHoldsUpLaterWavesUntilItsTimeIsUp(t *testing.T) {
	job := testPod("job", "Job")
	playAll(t, map[string]scriptCase{"": {Options{Rules: Rules{{OwnerKind: "Job", Action: Wait, Timeout: time.Hour}}}, func(s *script) {
		s.pods(job, replica("db", priority(-1))).step("").shows("job garbage WaitsToFinish: rule 1 lets it finish, for up to 1h0m0s", "db garbage NotItsTurn: waits for its wave")
		s.wakes(time.Hour).step("evict job")
	}}})
}
