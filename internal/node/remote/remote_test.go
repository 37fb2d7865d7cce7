package remote

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func pod(t *testing.T, text string) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(text), &pod); err != nil {
		t.Fatal(err)
	}
	return &pod
}

func TestOnlyAPodWithTheAgentsPrivilegesIsTheAgent(t *testing.T) {
	for name, change := range map[string]func(*corev1.Pod){
		"":               func(*corev1.Pod) {},
		"not privileged": func(p *corev1.Pod) { p.Spec.Containers[0].SecurityContext = nil },
		"no hostPID":     func(p *corev1.Pod) { p.Spec.HostPID = false },
		"stopping":       func(p *corev1.Pod) { p.DeletionTimestamp = &p.CreationTimestamp },
		"crashing":       func(p *corev1.Pod) { p.Status.ContainerStatuses[0].State.Running = nil },
	} {
		p := pod(t, `{spec: {hostPID: true, containers: [{name: agent, securityContext: {privileged: true}}]}, status: {containerStatuses: [{name: agent, state: {running: {}}}]}}`)
		if change(p); isRunningAgent(*p) != (name == "") {
			t.Errorf("%q is judged wrongly", name)
		}
	}
}

func TestAPodThatWillNotStartIsGivenUpAtOnce(t *testing.T) {
	for status, want := range map[string]string{
		`phase: Pending`: "false <nil>",
		`containerStatuses: [{name: swab, state: {waiting: {reason: ContainerCreating}}}]`:                "false <nil>",
		`containerStatuses: [{name: sidecar, state: {running: {}}}]`:                                      "false <nil>",
		`containerStatuses: [{name: swab, state: {running: {}}}]`:                                         "true <nil>",
		`containerStatuses: [{name: swab, state: {waiting: {reason: ErrImagePull, message: denied}}}]`:    "false ErrImagePull: denied",
		`containerStatuses: [{name: swab, state: {terminated: {exitCode: 2, message: unknown command}}}]`: "false its container has exited with 2: unknown command",
		`phase: Failed, reason: OutOfpods, message: full`:                                                 "false OutOfpods: full",
	} {
		if got := fmt.Sprint(started(pod(t, "{spec: {containers: [{name: swab}]}, status: {"+status+"}}"))); got != want {
			t.Errorf("%s: got %q, want %q", status, got, want)
		}
	}
}
