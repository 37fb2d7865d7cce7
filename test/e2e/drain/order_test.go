//go:build linux

package drain

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab/labtest"
)

// stopRecords is where containers note, by the node's uptime, when they were told to stop and when they did.
const stopRecords = "/var/log/stops"

func recordsItsStop(pod *corev1.PodTemplateSpec) {
	const note = `cut -d" " -f1 /proc/uptime >> /stops/$POD`
	pod.Spec.Volumes = []corev1.Volume{{Name: "stops", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: stopRecords}}}}
	main := &pod.Spec.Containers[0]
	main.VolumeMounts = []corev1.VolumeMount{{Name: "stops", MountPath: "/stops"}}
	main.Env = []corev1.EnvVar{{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}}
	main.Command = []string{"sh", "-c", "trap '" + note + "; sleep 0.3; " + note + "; exit 0' TERM; touch /stops/$POD; sleep 1000d & wait"}
}

// wantStopOrder goes by the times that the containers have noted. order names their apps.
func (w *env) wantStopOrder(n *fixture.Node, pods []corev1.Pod, order []string) {
	w.Helper()
	firstTold, lastStopped := map[string]float64{}, map[string]float64{}
	for _, pod := range pods {
		var told, stopped float64
		w.ok(fmt.Sscan(n.Read(stopRecords+"/"+pod.Name), &told, &stopped))
		name := pod.Labels["app"]
		firstTold[name], lastStopped[name] = min(cmp.Or(firstTold[name], told), told), max(lastStopped[name], stopped)
	}
	for i, name := range order[1:] {
		if firstTold[name] <= lastStopped[order[i]] {
			w.Errorf("%s was told to stop before %s had: told %v, stopped %v", name, order[i], firstTold, lastStopped)
		}
	}
}

// watchFewestReady follows an app's pods. The function that it gives returns the fewest that were ever ready and not terminating.
func (w *env) watchFewestReady(name string) func() int {
	w.Helper()
	pods, events := w.Watch("app=" + name)
	w.Cleanup(events.Stop)
	var mu sync.Mutex
	ready, original := map[string]bool{}, map[string]bool{}
	for _, pod := range pods {
		ready[pod.Name], original[pod.Name] = true, true
	}
	fewest := len(ready)
	go func() {
		for event := range events.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				return
			}
			mu.Lock()
			delete(ready, pod.Name)
			if event.Type == watch.Deleted {
				delete(original, pod.Name)
			} else if fixture.Serving(pod) {
				ready[pod.Name] = true
			}
			fewest = min(fewest, len(ready))
			mu.Unlock()
		}
	}()
	return func() (result int) {
		w.eventually("the watch to see every original pod go", func() bool {
			mu.Lock()
			defer mu.Unlock()
			result = fewest
			return len(original) == 0
		})
		return result
	}
}

func TestOrderAndBudgetOnRealNodes(t *testing.T) {
	labtest.RequireNodes(t)
	t.Parallel()
	w := newNamespace(t)
	n, spare := fixture.On(t, w.Lab, fixture.Checked(t)), w.Lab.Nodes[1].Name
	w.node = n.Name
	n.Sh("mkdir " + stopRecords)
	w.cordon(spare, true)
	onlyHere := func(pod *corev1.PodTemplateSpec) {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: w.node}
	}
	order := []string{"ingress", "queue", "web", "dns", "storage", "logs"}
	w.Replicas("ingress", 1, recordsItsStop, onlyHere, fixture.Priority("100"))
	w.Replicas("queue", 2, recordsItsStop, onlyHere, fixture.Priority("9"))
	w.Replicas("web", 3, recordsItsStop)
	w.Replicas("dns", 1, recordsItsStop, onlyHere, func(pod *corev1.PodTemplateSpec) { pod.Spec.PriorityClassName = "system-cluster-critical" })
	w.Replicas("storage", 1, recordsItsStop, onlyHere, fixture.Priority("-2"))
	w.Daemons("logs", recordsItsStop, onlyHere, fixture.Priority("-10"))
	w.Daemons("network", onlyHere)
	w.ok(w.Lab.Nodes[1].Run(w.ctx, "mkdir", stopRecords))
	static := n.StartStatic(n.Pod("etcd", func(pod *corev1.Pod) { pod.Annotations = map[string]string{"swab.dev/deletion-priority": "5"} }))
	pods := w.Running("app!=network", 9)
	network := w.Running("app=network", 1)[0].Name
	w.eventually("the containers to set their traps", func() bool { return len(strings.Fields(n.Sh("ls "+stopRecords))) == len(pods) })
	w.Budget("web", fixture.MaxUnavailable("web", 1), 3)
	w.cordon(spare, false)
	asKubelet := func(node string, code int) fixture.Report {
		outcome := n.Exec(n.Binary, "drained", node, "-o", "json", "--kubeconfig=/etc/kubernetes/kubelet.conf")
		if outcome.Code != code {
			t.Fatalf("drained, as the kubelet: %+v, want exit %d", outcome, code)
		}
		return n.Parse(outcome)
	}
	asKubelet(w.node, 3)

	fewestReady := w.watchFewestReady("web")
	w.drain().exits(0).reports(network, "keep DaemonSetPod").reports("default/"+static.Name, "keep StaticPod")

	if fewest := fewestReady(); fewest != 2 {
		t.Errorf("at worst %d of 3 were ready, under maxUnavailable: 1", fewest)
	}
	w.wantStopOrder(n, pods, order)
	w.wantUntouched(network)
	if f := asKubelet(w.node, 0).Find("pod", "default/"+static.Name); f.Reason != "StaticPod" {
		t.Errorf("the static pod: %+v", f)
	}
	asKubelet("nodee", 1)
	w.swab("undrain", w.node).exits(0)
	w.Running("app=logs", 1)
}
