//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

// elsewhere hides all that swab needs of the node, and keeps the credentials where only the caller sees them.
const elsewhere = `mount -t tmpfs tmpfs /root; cp "$1" /root/config; cd /root; shift
for dir in /var/lib/kubelet /etc/kubernetes /run /sys/fs/cgroup; do mount -t tmpfs tmpfs $dir; done
hostname elsewhere; exec "$@"`

func kubectl(t *testing.T, n *fixture.Node, args ...string) {
	t.Helper()
	out, err := n.Lab.Command(t.Context(), "kubectl", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("kubectl %v: %v: %s", args, err, out)
	}
}

// grant adds to what the default ServiceAccount may do.
func grant(t *testing.T, n *fixture.Node, verb, resource string) {
	t.Helper()
	fixture.Grant(t, n.Lab, fixture.DefaultAccount, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource}, Verbs: []string{verb}})
}

func TestFindsTheNodeFromAnywhereOnIt(t *testing.T) {
	n := startNode(t, lab.Options{Nodes: 1, Audit: true})
	// Any pod can name a process "kubelet". Its namespaces and flags must not be believed.
	impostor := n.Pod("impostor", func(pod *corev1.Pod) {
		pod.Spec.HostPID = true
		pod.Spec.Containers[0].Command = []string{"sh", "-c", `printf '#!/bin/sh\nsleep 1d; :\n' >/kubelet; chmod +x /kubelet; exec /kubelet --kubeconfig=/x`}
	})
	live := fixture.UID(n.Start(impostor)["impostor"])
	sweepsALeak := func(t *testing.T, sweep func(*fixture.Node) fixture.Report) {
		t.Helper()
		n, id := n.For(t), fixture.NewID()
		n.PlantCgroups(fixture.PodCgroup(live) + "/" + id)
		r := sweep(n)
		expect(t, r, "cgroup", findings{id: "garbage ContainerGone removed"})
		expectExit(t, r, 0)
	}
	fromAnywhere := func(kubelet string) {
		t.Run(kubelet+"/with no flags", func(t *testing.T) {
			sweepsALeak(t, func(n *fixture.Node) fixture.Report { return n.Sweep() })
		})
		t.Run(kubelet+"/with every flag", func(t *testing.T) {
			sweepsALeak(t, func(n *fixture.Node) fixture.Report {
				return n.Sweep("--node-name=node1", "--kubelet-root=/var/lib/kubelet/", "--runtime-endpoint=unix:///var"+lab.RuntimeSocket, "--kubeconfig="+n.Lab.Kubeconfig)
			})
		})
		t.Run(kubelet+"/from namespaces of its own", func(t *testing.T) {
			sweepsALeak(t, func(n *fixture.Node) fixture.Report {
				return n.Parse(n.Exec("unshare", "--mount", "--uts", "--net", "--cgroup", "sh", "-ec", elsewhere, "sh", n.Lab.Kubeconfig,
					n.Binary, "node", "sweep", "-o", "json", "--kubeconfig=config"))
			})
		})
	}

	t.Run("a scan makes three requests, and none may be served from a cache", func(t *testing.T) {
		expectExit(t, n.For(t).Scan(), 0)
		requests, err := n.Lab.Requests("swab")
		var got []string
		for _, r := range requests {
			got = append(got, r.Verb+" "+r.URI)
		}
		if want := []string{"get /readyz", "get /api/v1/nodes/node1", "list /api/v1/pods?fieldSelector=spec.nodeName%3Dnode1"}; err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	})
	t.Run("from a pod, under its ServiceAccount", func(t *testing.T) {
		// This is the pod that "kubectl debug node --profile=sysadmin" makes.
		sweepsALeak(t, func(n *fixture.Node) fixture.Report {
			r := n.Parse(sweepFromPod(t, n, "debug"))
			expectText(t, r.Stderr, "the kubelet's credentials are used")
			return r
		})
		grant(t, n, "get", "nodes")
		expectUnseen(t, n.Parse(sweepFromPod(t, n.For(t), "refused")), "API server", "the pod's ServiceAccount", "list on pods")
		grant(t, n, "list", "pods")
		sweepsALeak(t, func(n *fixture.Node) fixture.Report { return n.Parse(sweepFromPod(t, n, "allowed")) })
	})
	fromAnywhere("kubelet running")
	n.Must(n.StopKubelet(t.Context()))
	fromAnywhere("kubelet stopped")
	t.Run("after a reboot that the kubelet has not reported", func(t *testing.T) {
		n.For(t).Must(n.Reboot(t.Context()))
		sweepsALeak(t, func(n *fixture.Node) fixture.Report { return n.Sweep() })
	})
}

// sweepFromPod runs swab in a privileged pod that has no mount of the node but the binary.
func sweepFromPod(t *testing.T, n *fixture.Node, name string) fixture.Outcome {
	t.Helper()
	pod := n.Create(n.Pod(name, runOnce(), n.RunsSwab(fixture.Static(t), "node", "sweep", "-o", "json")))
	ended := n.AwaitPhase(name, corev1.PodSucceeded, corev1.PodFailed)
	outcome := fixture.Outcome{Code: int(ended.Status.ContainerStatuses[0].State.Terminated.ExitCode)}
	for line := range strings.Lines(n.Read(fmt.Sprintf("/var/log/pods/default_%s_%s/main/0.log", name, pod.UID))) {
		if fields := strings.SplitN(line, " ", 4); fields[1] == "stdout" {
			outcome.Stdout += fields[3]
		} else {
			outcome.Stderr += fields[3]
		}
	}
	return outcome
}
