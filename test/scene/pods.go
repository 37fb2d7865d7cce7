package scene

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/test/lab"
)

// Pods is the client for the default namespace, where every staged pod lives.
func (n *Node) Pods() corev1client.PodInterface {
	return n.Lab.Client.CoreV1().Pods(metav1.NamespaceDefault)
}

// Pod describes a pod of this node that runs until it is stopped. It has no token, and so no mount.
func (n *Node) Pod(name string, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec: corev1.PodSpec{
			NodeName: n.Name, AutomountServiceAccountToken: new(false),
			Containers: []corev1.Container{{Name: "main", Image: lab.Image}},
			// A node whose kubelet is stopped for long must not lose its pods.
			Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		},
	}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

// Create creates a pod and does not wait for it.
func (n *Node) Create(pod *corev1.Pod) *corev1.Pod {
	n.t.Helper()
	created, err := n.Pods().Create(n.t.Context(), pod, metav1.CreateOptions{})
	n.Must(err)
	return created
}

// Start creates pods and gives them back by name, once each is running or has succeeded.
func (n *Node) Start(pods ...*corev1.Pod) map[string]*corev1.Pod {
	n.t.Helper()
	for _, pod := range pods {
		n.Create(pod)
	}
	started := map[string]*corev1.Pod{}
	for _, pod := range pods {
		started[pod.Name] = n.AwaitPhase(pod.Name, corev1.PodRunning, corev1.PodSucceeded)
	}
	return started
}

// StartStatic writes a pod's manifest to the node and gives its running mirror.
func (n *Node) StartStatic(pod *corev1.Pod) *corev1.Pod {
	n.t.Helper()
	manifest, err := yaml.Marshal(pod)
	n.Must(err)
	n.Write("/etc/kubernetes/manifests/"+pod.Name+".yaml", string(manifest))
	return n.AwaitPhase(pod.Name+"-"+n.Name, corev1.PodRunning)
}

// AwaitPhase gives a pod once it is in one of the phases.
func (n *Node) AwaitPhase(name string, phases ...corev1.PodPhase) (pod *corev1.Pod) {
	n.t.Helper()
	n.Await(fmt.Sprintf("pod %s to be %v", name, phases), func() (err error) {
		if pod, err = n.Pods().Get(n.t.Context(), name, metav1.GetOptions{}); err == nil && !slices.Contains(phases, pod.Status.Phase) {
			err = fmt.Errorf("it is %s: %+v", pod.Status.Phase, pod.Status.ContainerStatuses)
		}
		return err
	})
	return pod
}

// ForceDelete removes pods from the API server without waiting for the kubelet.
func (n *Node) ForceDelete(pods ...*corev1.Pod) {
	n.t.Helper()
	for _, pod := range pods {
		n.Must(n.Pods().Delete(n.t.Context(), pod.Name, *metav1.NewDeleteOptions(0)))
	}
}

// UID is the UID by which the node knows a pod.
func UID(pod *corev1.Pod) string {
	if hash := pod.Annotations["kubernetes.io/config.hash"]; hash != "" {
		return hash
	}
	return string(pod.UID)
}

// RunsSwab makes a pod privileged, in the node's PID namespace, and gives it a token and a static swab, but no other mount.
func (n *Node) RunsSwab(binary string, args ...string) func(*corev1.Pod) {
	path := n.Install(binary, "swab-"+NewID()[:6])
	return func(pod *corev1.Pod) {
		pod.Spec.HostPID, pod.Spec.AutomountServiceAccountToken = true, nil
		pod.Spec.Volumes = []corev1.Volume{{Name: "swab", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}}}
		container := &pod.Spec.Containers[0]
		container.Command = append([]string{"/swab"}, args...)
		container.VolumeMounts = []corev1.VolumeMount{{Name: "swab", MountPath: "/swab"}}
		container.SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	}
}

// Serving reports whether a pod is Ready, and not on its way out.
func Serving(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
