package cnirepair

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/state"
)

// check is a requirement, with the state of its CNI on this node.
type check struct {
	requirement
	// active is the configuration with which a new sandbox would be attached.
	active cni.Config
	// pod is nil if the CNI has none here.
	pod *corev1.Pod
	// readySince is zero unless every one of its pods here is known to be ready.
	readySince time.Time
	// annotates is set if Calico writes annotations, which only its Kubernetes datastore does.
	annotates bool
}

func (r requirement) status(pods []corev1.Pod, active cni.Config) check {
	c := check{requirement: r, active: active}
	for i := range pods {
		pod := &pods[i]
		if !r.runs(pod) {
			continue
		}
		since := readySince(pod)
		if since.IsZero() {
			return check{requirement: r, active: active, pod: pod}
		}
		if since.After(c.readySince) {
			c.pod, c.readySince, c.annotates = pod, since, r.plugin == calicoPlugin && kubernetesDatastore(pod, active)
		}
	}
	return c
}

// readiness says which requirements pods can be judged by now.
type readiness struct {
	checks []check
	// waiting says what the first of the others still lacks.
	waiting string
	// unused has a sentence for each CNI that runs here, but that is not meant to attach pods.
	unused []string
}

// readiness is a pure function. It gives no checks while a replaced pod might not come up right.
func (e Expected) readiness(pods []corev1.Pod, sandboxes []state.Sandbox, setup cni.Setup, now time.Time) readiness {
	var found readiness
	for _, r := range e.requirements(pods) {
		c := r.status(pods, setup.Active)
		waiting := c.waitsFor(sandboxes)
		switch unused := c.unused(sandboxes, setup, now); {
		case waiting == "":
			found.checks = append(found.checks, c)
		case unused != "":
			found.unused = append(found.unused, unused)
		case c.repair || len(e.Plugins) > 0:
			// A chained plugin is of no use without the CNI before it, even if that was only detected.
			return readiness{waiting: waiting}
		default:
			found.waiting = cmp.Or(found.waiting, waiting)
		}
	}
	return found
}

// missingPod says which pod a flag calls for and the node lacks. The watch shows when it comes.
func (c check) missingPod() string {
	if c.pod != nil || c.podOptional {
		return ""
	}
	return fmt.Sprintf("a pod with the labels %s to be on this node, to provide %s", c.labels, c.name)
}

func (c check) waitsFor(sandboxes []state.Sandbox) string {
	switch {
	case c.missingPod() != "":
		return c.missingPod()
	case c.pod != nil && c.readySince.IsZero():
		return c.podName + " to be ready"
	case c.pod != nil && !hasSandbox(sandboxes, c.pod):
		// After a reboot the pod's status still says what it said before.
		return c.podName + " to run"
	case c.matches(c.active):
		return ""
	case c.active.HidesDelegate():
		return "Multus to use " + c.name + "; the file of its default network is in none of the CNI configuration directories"
	default:
		return "the runtime to use " + c.name
	}
}

// installTime is far more than a CNI's pod takes to write its configuration, once it is ready.
const installTime = 5 * time.Minute

// unused says why a detected CNI's plugin is not going to appear.
func (c check) unused(sandboxes []state.Sandbox, setup cni.Setup, now time.Time) string {
	switch {
	case c.named:
		return ""
	case c.plugin == calicoPlugin && policyOnly(c.pod):
		return "Calico only enforces policy on this node, and another CNI attaches the pods"
	case c.readySince.IsZero() || now.Sub(c.readySince) < installTime || !hasSandbox(sandboxes, c.pod) || setup.Active.HidesDelegate():
		return ""
	case slices.ContainsFunc(setup.Configs, c.matches):
		return ""
	default:
		return fmt.Sprintf("%s runs on this node, but no CNI configuration has the plugin %s", c.name, c.plugin)
	}
}

// unproven says what repair waits for if a plugin has no pod whose readiness would show that it works. The proof is then
// a sandbox that the plugin has attached since the given time: the cache has an entry only if the whole chain succeeded.
func (o observation) unproven(since time.Time) string {
	for _, c := range o.checks {
		if c.pod == nil && !slices.ContainsFunc(o.pods, func(p runningPod) bool { return p.sandbox.Created.After(since) && c.cached(p.wiring).correct }) {
			return "a new pod to start on this node with " + c.name + ", which would show that it works"
		}
	}
	return ""
}

func readySince(pod *corev1.Pod) time.Time {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
			return condition.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

// hasSandbox reports whether the sandbox in which a pod became ready is still there.
func hasSandbox(sandboxes []state.Sandbox, pod *corev1.Pod) bool {
	return slices.ContainsFunc(sandboxes, func(sandbox state.Sandbox) bool {
		// A condition's time is cut to whole seconds.
		return sandbox.Ready && sandbox.PodUID == state.LocalUID(pod) && sandbox.Created.Unix() <= readySince(pod).Unix()
	})
}
