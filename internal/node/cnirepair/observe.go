//go:build linux

package cnirepair

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/node/cri"
)

// observe reads the situation. The sandboxes must have been listed before the pods were, or a pod might lack
// annotations only because its sandbox came later. If the CNI is not up, waiting says what is missing.
func (r *Repairer) observe(ctx context.Context, n *node.Node, sandboxes []cri.Sandbox, pods []corev1.Pod) (s situation, waiting string, err error) {
	setup := n.CNI(ctx, r.Dirs)
	if err := cmp.Or(setup.ActiveErr, setup.CacheErr); err != nil {
		return situation{}, "", err
	}
	s = situation{expected: r.Expected, provider: r.Expected.findProvider(pods, setup.Active), ownPodUID: r.OwnPodUID}
	switch {
	case s.provider.readySince.IsZero():
		return s, "the CNI's pod to be ready", nil
	case !hasSandbox(sandboxes, s.provider.pod):
		// After a reboot the pod's status still says what it said before.
		return s, "the CNI's pod to run", nil
	case !r.Expected.wires(setup.Active):
		return s, "the runtime to use " + r.Expected.String(), nil
	}
	s.subjects = findSubjects(sandboxes, pods)
	ids := s.sandboxIDs()
	cached, err := r.Expected.readWiring(setup.CacheDirs, setup.Active, ids)
	for i := range s.subjects {
		s.subjects[i].cached = cached[ids[i]]
	}
	return s, "", err
}

// hasSandbox reports whether the sandbox in which a pod became ready is still there.
func hasSandbox(sandboxes []cri.Sandbox, pod *corev1.Pod) bool {
	return slices.ContainsFunc(sandboxes, func(s cri.Sandbox) bool {
		// A condition's time is cut to whole seconds.
		return s.Ready && s.PodUID == node.LocalUID(pod) && s.Created.Unix() <= readySince(pod).Unix()
	})
}

func findSubjects(sandboxes []cri.Sandbox, pods []corev1.Pod) []subject {
	current := map[string]cri.Sandbox{}
	for _, s := range sandboxes {
		if newest, seen := current[s.PodUID]; !seen || cmp.Or(cmp.Compare(s.Attempt, newest.Attempt), s.Created.Compare(newest.Created)) > 0 {
			current[s.PodUID] = s
		}
	}
	var subjects []subject
	for i := range pods {
		pod := &pods[i]
		if s := current[node.LocalUID(pod)]; s.Ready && !pod.Spec.HostNetwork && !object.Finished(pod) && pod.DeletionTimestamp == nil {
			subjects = append(subjects, subject{pod: pod, sandbox: s})
		}
	}
	slices.SortFunc(subjects, func(a, b subject) int {
		return cmp.Or(cmp.Compare(a.pod.Namespace, b.pod.Namespace), cmp.Compare(a.pod.Name, b.pod.Name))
	})
	return subjects
}
