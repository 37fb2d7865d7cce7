//go:build linux

package install

import (
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
	"github.com/swab-gc/swab/test/reference"
)

// A cluster has swab installed on two nodes. The first has Calico's stand-in, and the second runs the controller.
type cluster struct {
	shell
	readme readme
	// namespace is the one that swab runs in.
	namespace     string
	first, second *fixture.Node
}

func TestInstall(t *testing.T) {
	labtest.RequireNodes(t)
	outside, commands := newShell(t, "helm3", "promtool"), readmeCommands(t)
	commands.take(t, "make test") // That is what runs this.
	outside.env = append(outside.env, "IMAGE="+startRegistry(outside)+"/swab:v1", "NODE=node2",
		// Another architecture, or other flags, would compile every dependency again.
		"PLATFORMS=linux/"+runtime.GOARCH, "TRIMPATH=false", "VERSION=v1")
	outside.run(commands.take(t, "make build"))
	archive := buildImage(outside, commands)

	t.Run("cluster", func(t *testing.T) {
		t.Run("the README's commands", func(t *testing.T) {
			c := startCluster(t, outside, archive, lab.Options{Nodes: 2})
			c.readme, c.second = commands, c.first.Peer(2)
			c.installsOnABrokenNetwork()
			c.reportsAndThenRemoves()
			c.reachesTheNodeThroughItsAgent()
			c.confinesTheAgent()
			c.restartsLeaveNoMounts()
			c.runsTheController()
			c.uninstalls()
		})
		t.Run("Helm 3 under strict admission", func(t *testing.T) {
			c := startCluster(t, outside, archive, lab.Options{Nodes: 1, Admission: strictAdmission})
			c.upgradesTheReleasedChart()
			c.reachesANodeWithoutAnAgent()
			c.installsWhereTheUserChooses()
		})
	})

	outside.run(commands.take(t, "make demo"), "no IP addresses available", "orphaned pod", "BudgetNeverAllows", "went after a new pod was available", "waits for the finalizer", "namespace/shop is gone")
	if len(commands) > 0 && !t.Failed() {
		t.Errorf("no test runs these commands of the README: %v", commands)
	}
}

func startCluster(t *testing.T, outside shell, archive string, options lab.Options) cluster {
	t.Parallel()
	l := labtest.Start(t, options)
	for _, node := range l.Nodes {
		must(t, node.LoadImage(t.Context(), archive))
	}
	// A pod that the chart has just replaced first waits for the old leader's Lease, or for its next pass.
	first := fixture.On(t, l, filepath.Join(reference.Root(), "bin/swab")).Within(labtest.LongTimeout)
	return cluster{shell: shell{t, l, outside.env}, namespace: "swab-system", first: first}
}

// buildImage pushes the image, and gives an archive of the same one, since no registry is in reach of a lab's nodes.
func buildImage(s shell, commands readme) (archive string) {
	archive = filepath.Join(s.t.TempDir(), "image.tar")
	pushed := s.run(commands.take(s.t, "make image"), "pushed localhost:")
	s.run(`make image NAME="$IMAGE" IMAGE_ARCHIVE='`+archive+"'", regexp.MustCompile(`@sha256:\w+`).FindAllString(pushed, 1)[0])
	return archive
}

func (c cluster) installsOnABrokenNetwork() {
	c.t.Log("The agent starts on a node that has no CNI, and listens on the node's loopback alone.")
	c.second.Sh(`mv "$1" "$1.off"`, fixture.CNIConfig)
	c.run("kubectl wait node/node2 --for=condition=Ready=false --timeout=3m")
	c.run(c.readme.take(c.t, "helm install"), "only reports", "swab.dev/mode=remove", "agent.only={ipam,cgroup}")
	c.awaitRollout()
	listening := c.second.Sh("busybox netstat -ltn")
	if !strings.Contains(listening, "127.0.0.1:9742") || !strings.Contains(listening, "127.0.0.1:9743") {
		c.t.Errorf("the node listens on:\n%s", listening)
	}
	c.second.Sh(`mv "$1.off" "$1"`, fixture.CNIConfig)
	c.run("kubectl wait node/node2 --for=condition=Ready --timeout=3m")
}

func (c cluster) upgrade(values string) {
	c.t.Helper()
	c.run("helm upgrade swab deploy/chart --reuse-values --set '" + values + "'")
	c.awaitRollout()
}

func (c cluster) awaitRollout() {
	c.t.Helper()
	if out, code := c.try("kubectl rollout status daemonset,deployment --timeout=3m -n " + c.namespace); code != 0 {
		state, _ := c.try("kubectl get events,pods -n " + c.namespace + "; kubectl logs -l app.kubernetes.io/name=swab -n " + c.namespace)
		c.t.Fatalf("%s%s", out, state)
	}
}

// await runs a line until its output matches.
func (c cluster) await(line, pattern string) {
	c.t.Helper()
	c.first.Await(line+" to print "+pattern, func() error {
		if out, _ := c.try(line); !regexp.MustCompile(pattern).MatchString(out) {
			return fmt.Errorf("it prints:\n%s", out)
		}
		return nil
	})
}

func (c cluster) uninstalls() {
	c.t.Log("An uninstall in mid-drain leaves no process, no right and no taint. The cordon is not swab's, and stays.")
	c.run("helm uninstall swab --timeout=3m")
	c.leftNothing("node.kubernetes.io/unschedulable")

	c.t.Log("The plain manifests are valid, and a second install takes over the namespace that the first one left.")
	c.run("kubectl apply --dry-run=server -k deploy/manifests")
	c.run(`helm install swab deploy/chart --set image="$IMAGE",agent.metrics.expose=true`)
	c.awaitRollout()
	c.run("busybox wget -qO- http://"+c.first.IP+":9742/metrics", "swab_node_passes_total")
}

func (c cluster) leftNothing(wantTaints string) {
	c.t.Helper()
	c.await("kubectl get all,crd,resourcequotas,validatingadmissionpolicies,validatingadmissionpolicybindings -o jsonpath={..metadata.name} -n "+c.namespace, `^$`)
	if out := c.run("kubectl get validatingwebhookconfigurations,secrets,clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts -A -o name"); strings.Contains(out, "swab") {
		c.t.Errorf("some rights are left:\n%s", out)
	}
	if taints := c.run("kubectl get nodes -o jsonpath='{..taints[*].key}'"); taints != wantTaints {
		c.t.Errorf("the taints are %q", taints)
	}
	for i := range c.lab.Nodes {
		n := c.first.Peer(i + 1)
		if processes := n.Sh("busybox ps"); strings.Contains(processes, " /swab ") {
			c.t.Errorf("%s still runs:\n%s", n.Name, processes)
		}
	}
}
