//go:build linux && released

package released

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
	"github.com/swab-gc/swab/test/lab/tools"
	"github.com/swab-gc/swab/test/reference"
)

const releasedCommit = "356144c"

var generate = os.Getenv("SWAB_GENERATE") == "true"

func sh(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...)
	command.Dir = dir
	outcome := fixture.Exec(t, command)
	if outcome.Code != 0 {
		t.Fatalf("%s: %+v", script, outcome)
	}
	return outcome.Stdout
}

func tool(t *testing.T, name string) string {
	cache, err := tools.Open(t.Output())
	must(t, err)
	path, err := cache.Find(t.Context(), name)
	must(t, err)
	return path
}

// record keeps what the release printed or stored. Ids and times differ from run to run, so only the fields are compared.
func record(t *testing.T, name, document string) {
	t.Helper()
	if path := filepath.Join("testdata", name); generate {
		must(t, os.WriteFile(path, []byte(document), 0o644))
	} else {
		expectFields(t, path, document, read(t, path))
	}
}

func TestAgainstTheReleasedBuild(t *testing.T) {
	source := t.TempDir()
	sh(t, reference.Root(), `git archive "$1" | tar -xC "$2"; cd "$2"; go build -o swab ./cmd/swab`, releasedCommit, source)

	t.Run("the promises and the chart in testdata are the release's", func(t *testing.T) {
		lines := strings.Join(promises(t, source, func(args []string) string { return sh(t, source, `./swab "$@"`, args...) }), "\n") + "\n"
		if generate {
			must(t, os.WriteFile("testdata/promises.txt", []byte(lines), 0o644))
		}
		if diff := cmp.Diff(lines, read(t, "testdata/promises.txt")); diff != "" {
			t.Error(diff)
		}
		const render = `"$1" template swab "$2" --set 'image=a,agent.cniRepair.mode=evict,controller.drain.marks={cordon}'`
		if diff := cmp.Diff(sh(t, ".", render, tool(t, "helm"), source+"/deploy/chart"), sh(t, ".", render, tool(t, "helm"), "testdata/swab-0.1.0.tgz")); diff != "" {
			t.Error(diff)
		}
		sh(t, reference.Root(), `"$1" template swab deploy/chart --values "$2/deploy/chart/values.yaml" --set image=a`, tool(t, "helm"), source)
	})
	t.Run("apidiff finds no break in gc", func(t *testing.T) {
		sh(t, source, `"$1" -w gc.api ./gc`, tool(t, "apidiff"))
		if breaks := sh(t, reference.Root(), `"$1" -incompatible "$2/gc.api" ./gc`, tool(t, "apidiff"), source); breaks != "" {
			t.Error(breaks)
		}
	})
	t.Run("on a cluster", func(t *testing.T) {
		today := fixture.On(t, labtest.Start(t, lab.Options{Nodes: 1}), fixture.Static(t))
		released := today.For(t)
		released.Binary = today.Install(source+"/swab", "released")
		c := cluster{t, today, released}
		c.kubectl("apply -f " + source + "/deploy/crds")
		c.printsTheSameFields()
		c.readsItsNodeReport()
		c.reachesItsAgent()
		c.keepsItsRepairState()
		c.undoesItsDrain()
	})
}

// A cluster has one node, as each of the two builds sees it.
type cluster struct {
	t               *testing.T
	today, released *fixture.Node
}

func (c cluster) kubectl(line string) string {
	c.t.Helper()
	outcome := fixture.Exec(c.t, c.today.Lab.Command(c.t.Context(), "kubectl", strings.Fields(line)...))
	if outcome.Code != 0 {
		c.t.Fatalf("kubectl %s: %+v", line, outcome)
	}
	return outcome.Stdout
}

// swab runs on the node, with the administrator's credentials.
func (c cluster) swab(build *fixture.Node, line string) fixture.Outcome {
	return build.Exec(append([]string{"env", "KUBECONFIG=" + build.Lab.Kubeconfig, build.Binary}, strings.Fields(line)...)...)
}

func (c cluster) expect(build *fixture.Node, line string, code int, text string) {
	c.t.Helper()
	if got := c.swab(build, line); got.Code != code || !strings.Contains(got.Stdout+got.Stderr, text) {
		c.t.Errorf("swab %s: want exit %d and %q, got %+v", line, code, text, got)
	}
}

// compare runs a line under both builds, each after prepare.
func (c cluster) compare(name, line string, prepare func()) {
	c.t.Helper()
	prepare()
	released := c.swab(c.released, line+" -o json")
	prepare()
	today := c.swab(c.today, line+" -o json")
	if today.Code != released.Code {
		c.t.Errorf("swab %s: the release gives %+v, and today's %+v", line, released, today)
	}
	expectFields(c.t, "swab "+line, released.Stdout, today.Stdout)
	record(c.t, "output/"+name+".json", released.Stdout)
}

func (c cluster) plantLeaks() {
	n := c.today
	_, dir := n.PlantPodDir("volumes/kubernetes.io~csi/pv/vol_data.json")
	n.Write(fixture.IPAMDir+"/net/10.9.0.1", fixture.NewID())
	n.Backdate(dir, fixture.IPAMDir+"/net")
}

func (c cluster) printsTheSameFields() {
	w, nothing := fixture.Workloads{T: c.t, Lab: c.today.Lab, Namespace: metav1.NamespaceDefault}, func() {}
	w.Replicas("web", 1, fixture.Priority("10"))
	w.Daemons("logs", fixture.Priority("-10"))
	w.Running("", 2)
	c.kubectl(`create configmap stuck`)
	c.kubectl(`patch configmap stuck -p {"metadata":{"finalizers":["example.com/cleanup"]}}`)
	c.kubectl(`delete configmap stuck --wait=false`)
	c.compare("node-sweep", "node sweep", c.plantLeaks)
	c.compare("node-scan", "node scan", c.plantLeaks)
	c.compare("unseen", "node scan --node-name=other", nothing)
	c.compare("why", "why configmap/stuck", nothing)
	c.compare("tree", "tree replicaset/web --cascade=background", nothing)
	c.compare("scan", "scan --stuck-after=0", nothing)
	c.compare("drain-plan", "drain node1 --dry-run", nothing)
	c.compare("drained", "drained node1", nothing)
	expectFields(c.t, "swab version", c.swab(c.released, "version -o json").Stdout, c.swab(c.today, "version -o json").Stdout)
}

func (c cluster) readsItsNodeReport() {
	agent := c.released.StartAgent("--startup-delay=0")
	c.today.Await("the report", func() error {
		if got := c.kubectl("get nodereports -o jsonpath={..reason}"); !strings.Contains(got, "SandboxGone") {
			return fmt.Errorf("it has %q", got)
		}
		return nil
	})
	agent.Stop()
	record(c.t, "nodereport.json", c.kubectl("get nodereport node1 -o json"))
	c.kubectl("apply -f " + reference.Root() + "/deploy/crds")
	c.expect(c.today, "scan --only LeftOnNode", 3, "garbage: node node1 [LeftOnNode]")
}

func (c cluster) reachesItsAgent() {
	n := c.today
	fixture.Grant(c.t, n.Lab, fixture.DefaultAccount, fixture.AgentRules...)
	n.Start(n.Pod("agent", n.RunsSwab(c.released.Binary, "agent", "--startup-delay=1h"), func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Name, pod.Labels = "agent", map[string]string{"app.kubernetes.io/name": "swab", "app.kubernetes.io/component": "agent"}
	}))
	c.expect(n, "node sweep --node node1", 1, "older release")
	c.expect(n, "node scan --node node1 --bundle -", 2, "unknown flag: --bundle")
	c.expect(n, "node scan --node node1", 3, "net/10.9.0.1")
	c.kubectl("delete pod agent")
}

func (c cluster) keepsItsRepairState() {
	n := c.today
	c.kubectl("delete replicaset/web daemonset/logs --cascade=foreground")
	n.InstallCalico("kubernetes")
	n.UseFallback()
	n.Deploy("shop", 2)
	n.AwaitPods("app=shop", 2, fixture.RunningOn(fixture.FallbackPrefix))
	n.DropFallback()
	n.SetCNIReady(true)
	flags := []string{"--mode=remove", "--cni-repair=evict", "--cni-repair-interval=1h", "--only=netns", "--startup-delay=0", "--interval=300ms"}
	agent := c.released.StartAgent(flags...)
	agent.AwaitLog("removed", 1)
	agent.Stop()

	c.t.Log("Today's agent waits out the interval that began with the release's repair. Without the file it would not.")
	agent = n.StartAgent(flags...)
	agent.AwaitMetric(`swab_node_findings{kind="cni",verdict="garbage"}`, 1)
	if agent.AwaitPasses(10); len(agent.Log("removed")) > 0 {
		c.t.Error("it has replaced the second pod at once")
	}
	agent.Stop()
	n.Sh("rm /run/swab-cni-repair.json")
	agent = n.StartAgent(flags...)
	n.AwaitPods("app=shop", 2, fixture.RunningOn(fixture.CalicoPrefix))
	agent.Stop()
}

func (c cluster) undoesItsDrain() {
	w := fixture.Workloads{T: c.t, Lab: c.today.Lab, Namespace: metav1.NamespaceDefault}
	c.kubectl("delete replicaset/shop --cascade=foreground")
	w.Replicas("web", 1)
	w.Daemons("logs", fixture.Priority("-10"))
	w.Running("app in (web, logs)", 2)
	drain := c.swab(c.released, "drain node1 -o json")
	record(c.t, "output/drain.json", drain.Stdout)
	var node corev1.Node
	must(c.t, json.Unmarshal([]byte(c.kubectl("get node node1 -o json --show-managed-fields")), &node))
	node.Status = corev1.NodeStatus{}
	stored, err := json.MarshalIndent(node, "", "  ")
	must(c.t, err)
	record(c.t, "node.json", string(stored)+"\n")

	c.expect(c.today, "drained node1", 0, "node1 is drained")
	c.expect(c.today, "undrain node1", 0, "")
	if left := c.kubectl("get node node1 -o jsonpath={.spec.unschedulable}{.metadata.annotations}{.spec.taints}"); strings.Contains(left, "swab.dev") || strings.HasPrefix(left, "true") {
		c.t.Errorf("an undrain leaves %s", left)
	}
	w.Running("app in (web, logs)", 2)
	expectFields(c.t, "swab drain", drain.Stdout, c.swab(c.today, "drain node1 -o json").Stdout)
}
