//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/test/fakecri"
	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

func TestTalos(t *testing.T) {
	n := startNode(t, lab.Options{Nodes: 1, Shape: lab.Talos})
	live := n.Sandbox(n.Start(n.Pod("live"))["live"])
	checkLivePods := watchLivePods(t, n, "live")
	plant := func(n *fixture.Node, address string) (entry string) {
		id := fixture.NewID()
		n.Write(fixture.IPAMDir+"/net/"+address, id)
		n.Write(fixture.CacheDir+"/lab-"+id+"-eth0", fixture.CacheEntry(id))
		return "lab-" + id + "-eth0"
	}

	t.Run("the CNI's files are read where the runtime writes them", func(t *testing.T) {
		n := n.For(t)
		entry, pin := plant(n, "10.9.0.1"), "cni-"+fixture.NewUID()
		n.Sh(`ip netns add "$1"`, pin)
		expectText(t, squeeze(n.Exec(n.Binary, "node", "scan", "--verbose", "--skip=pod-log").Stdout),
			"Runtime: containerd", "Cgroup driver: ", "Minimum age: 10m0s",
			"ipam yes /var/lib/cni/networks (in the runtime's mount namespace)", "pod-dir yes /var/lib/kubelet/pods pod-log no (left out by --only or --skip)")
		r := n.Sweep(anyAge, "--only=ipam,cni-cache,netns")
		expect(t, r, "ipam", findings{"net/10.9.0.1": "garbage SandboxGone removed"})
		expect(t, r, "cni-cache", findings{entry: "garbage SandboxGone removed"})
		expect(t, r, "netns", findings{pin: "garbage SandboxGone removed"})
		expectExit(t, r, 0)
		expectText(t, r.Find("cni-cache", entry).Message, "cached in /var/lib/cni/results for")
		n.Sh(`test ! -e "/run/netns/$1"; test -e "$2"; nsenter --net="$3" true`, pin, fixture.CacheDir+"/lab-"+live+"-eth0", networkPin(n, live))
	})
	t.Run("the agent counts the runtime's addresses, and reports what it detected", func(t *testing.T) {
		n := n.For(t)
		installCRD(t, n)
		agent := n.StartAgent(quickPasses, noDelay)
		agent.AwaitMetric(`swab_node_free_pod_ips{family="ipv4"}`, 252)
		awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool {
			text, _ := json.Marshal(s)
			return strings.Contains(string(text), "in the runtime's mount namespace")
		})
		agent.Stop()
	})
	t.Run("a node whose CNI state is out of sight is not called clean", func(t *testing.T) {
		n := n.For(t)
		plant(n, "10.9.0.2")
		n.Sh(`mv /var/lib/cni /opt/moved; mkdir /var/lib/cni`)
		defer n.Sh(`rmdir /var/lib/cni; mv /opt/moved /var/lib/cni`)
		expectUnseen(t, n.Scan(anyAge, "--only=ipam"), "CNI state", "none has a cache entry", "--cni-cache-dir and --ipam-dir")
		expectText(t, squeeze(n.Exec(n.Binary, "node", "scan", "-v").Stdout), "ipam no (the CNI's files were not found)")
		r := n.Sweep(anyAge, "--only=ipam", "--cni-cache-dir=/opt/moved/results", "--ipam-dir=/opt/moved/networks")
		expect(t, r, "ipam", findings{"net/10.9.0.2": "garbage SandboxGone removed"})
		expectExit(t, r, 0)
	})
	checkLivePods()
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestMinAgeOnAKS(t *testing.T) {
	n := startNode(t, lab.Options{Nodes: 1, Shape: lab.AKS})
	uid, dir := n.PlantPodDir(csiData)
	n.Sh(`find "$1" -exec touch -d '20 minutes ago' {} +`, dir)
	sweep := func(variables string, flags ...string) fixture.Outcome {
		return n.Exec(append(strings.Fields("env "+variables+" "+n.Binary+" node sweep -o json"), flags...)...)
	}
	const warning = "is below 30m0s, which is twice this kubelet's runtimeRequestTimeout"

	r := n.Parse(sweep(""))
	expect(t, r, "pod-dir", findings{uid: "keep TooYoung"})
	if expectText(t, r.Stdout, "younger than 30m0s", `"distribution":"AKS`); r.Stderr != "" {
		t.Errorf("the default gave %q", r.Stderr)
	}

	t.Log("The agent's variables hold for a sweep by hand too.")
	r = n.Parse(sweep("SWAB_MIN_AGE=1h SWAB_MODE=remove SWAB_OUTPUT=yaml"))
	expectText(t, r.Stdout+r.Stderr, "younger than 1h0m0s", "swab: using SWAB_MIN_AGE=1h from the environment")
	r = n.Parse(sweep("SWAB_SKIP=pod-dir SWAB_MIN_AGE=10m"))
	if expectText(t, r.Stderr, "SWAB_MIN_AGE=10m, SWAB_SKIP=pod-dir", warning); !n.Exists(dir) {
		t.Fatal("a kind in SWAB_SKIP was removed")
	}
	if refused := sweep("SWAB_SKIP=pod-dir", "--only=pod-dir"); refused.Code != 2 || !strings.Contains(refused.Stderr, "SWAB_SKIP=pod-dir") {
		t.Errorf("got %+v", refused)
	}
	agent := n.StartAgent("--min-age=10m")
	agent.AwaitText(warning)
	agent.Stop()

	t.Log("A flag wins, and a value that the user gave holds.")
	r = n.Parse(sweep("SWAB_SKIP=pod-dir SWAB_MIN_AGE=1h", "--skip=", "--min-age=10m"))
	expect(t, r, "pod-dir", findings{uid: "garbage PodGone removed"})
	expectText(t, r.Stderr, warning)
}

func TestOtherDistributions(t *testing.T) {
	n := startNode(t)
	t.Run("with no kube-proxy the agent uses the kubelet's server and its own token", func(t *testing.T) {
		n := n.For(t)
		installCRD(t, n)
		// An address of the lab's own network where nothing answers.
		silent := regexp.MustCompile(`\d+$`).ReplaceAllString(n.IP, "250")
		fixture.Grant(t, n.Lab, fixture.DefaultAccount, fixture.AgentRules...)
		pod := n.Create(n.Pod("agent", hostNetwork, n.RunsSwab(fixture.Static(t), "agent", noDelay, quickPasses), func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "KUBERNETES_SERVICE_HOST", Value: silent}}
		}))
		// The kubelet's own credentials may not write a NodeReport.
		awaitReport(t, n, func(s v1alpha1.NodeReportStatus) bool { return len(s.Totals) > 0 && len(s.Unseen) == 0 })
		n.Sh(`crictl stop --timeout 0 $(crictl ps -q --label io.kubernetes.pod.uid="$1")`, fixture.UID(pod))
		n.ForceDelete(pod)
	})
	n.Must(n.StopKubelet(t.Context()))
	t.Run("Bottlerocket: an empty cgroup goes although systemd refuses to stop its unit", func(t *testing.T) {
		n, uid := n.For(t), fixture.NewUID()
		unit, command := path.Base(burstableSlice(uid)), startSystemd(t, n)
		for _, dir := range []string{"/run/units/", "/run/systemd/system/"} {
			n.Write(dir+unit, "[Unit]\nRefuseManualStop=yes\n")
		}
		systemctl := func(verb string) error {
			_, err := n.Run(t.Context(), "env", append(command, verb, unit)...)
			return err
		}
		n.Await("systemd", func() error { return systemctl("start") })
		if systemctl("stop") == nil || n.CgroupCopies(burstableSlice(uid)) == 0 {
			t.Fatal("systemd does not hold on to the slice")
		}
		if f := n.Sweep(anyAge, "--only=cgroup").Find("cgroup", "pod"+uid); f.Result != "removed" || n.CgroupCopies(burstableSlice(uid)) > 0 {
			t.Errorf("got %+v", f)
		}
	})
	for name, files := range map[string]map[string]string{
		"k3s":  {"/etc/systemd/system/k3s-agent.service": "[Service]\nExecStart=/usr/local/bin/k3s \\\n agent \\\n '--data-dir' \\\n '/opt/k3s' \\\n\n"},
		"rke2": {"/etc/rancher/rke2/config.yaml.d/50.yaml": "data-dir: /opt/rke2\n"},
	} {
		t.Run(name+" is found in its --data-dir while it is down", func(t *testing.T) {
			n := n.For(t)
			n.Sh(`mkdir -p "$1/etc/kubelet.conf.d"; mv /etc/kubernetes/kubelet.conf "$1/kubelet.kubeconfig"; mv "$2" "$1/etc/kubelet.conf.d/00.conf"`, "/opt/"+name+"/agent", kubeletConfig)
			defer n.Sh(`mv "$1/kubelet.kubeconfig" /etc/kubernetes/kubelet.conf; mv "$1/etc/kubelet.conf.d/00.conf" "$2"`, "/opt/"+name+"/agent", kubeletConfig)
			for path, content := range files {
				n.Write(path, content)
			}
			uid, _ := n.PlantPodDir(csiData)
			r := n.Sweep(anyAge, "--only=pod-dir")
			expectText(t, strings.ToLower(r.Stdout), `"distribution":"`+name)
			expectText(t, r.Find("pod-dir", uid).Result, "removed")
		})
	}
	t.Run("gVisor and Kata: a status of an unknown shape keeps its own pin, and stops nothing else", func(t *testing.T) {
		n := n.For(t)
		state := fakecri.State{Info: map[string]string{}}
		sandboxWith := func(podUID, info string) (id, pin string) {
			s, pin := fakecri.Sandbox(fixture.NewID(), podUID, "sandboxed", time.Now()), fixture.NewUID()
			state.Sandboxes, state.Info[s.Id] = append(state.Sandboxes, s), info
			state.Containers = append(state.Containers, fakecri.Container(fixture.NewID(), s, runtimeapi.ContainerState_CONTAINER_EXITED))
			n.Sh(`ip netns add "$1"`, pin)
			n.Write(fixture.CacheDir+"/other-"+s.Id+"-eth0", strings.Replace(fixture.CacheEntry(s.Id), "{", fmt.Sprintf(`{"netns":"/var/run/netns/%s",`, pin), 1))
			return s.Id, pin
		}
		inVM, silentPin := sandboxWith(fixture.UID(n.Create(n.Pod("silent"))), `{}`)
		odd, oddPin := sandboxWith(fixture.NewUID(), `{"pid": "vm", "runtimeSpec": []}`)
		leaked := fixture.NewUID()
		n.Sh(`ip netns add "$1"`, leaked)
		n.PlantCgroups("kata_overhead/" + inVM)
		startCRIO(n, state)
		nameSocket(n, crioSocket)
		r := n.Sweep(anyAge, "--only=sandbox,cgroup,netns")
		expect(t, r, "sandbox", findings{odd: "unknown Unreadable"})
		expect(t, r, "netns", findings{leaked: "garbage SandboxGone removed"})
		n.Sh(`ip netns exec "$1" true; ip netns exec "$2" true`, silentPin, oddPin)
		if n.CgroupCopies("kata_overhead/"+inVM) == 0 {
			t.Error("Kata's own cgroup was removed")
		}
	})
}
