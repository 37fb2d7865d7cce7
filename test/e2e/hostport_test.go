//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

const nodeIPv6 = "fd00:99::1"

func requireIPTables(t *testing.T, n *fixture.Node) {
	t.Helper()
	if n.Exec("sh", "-c", "command -v iptables-legacy && command -v iptables-nft && command -v nft").Code != 0 {
		labtest.Skip(t, "this test needs Debian's packages iptables and nftables")
	}
}

// useIPTables chooses the variant that the runtime finds first on its PATH.
func useIPTables(n *fixture.Node, variant string) {
	for _, program := range []string{"iptables", "ip6tables"} {
		target, link := "/usr/sbin/"+program+"-"+variant, filepath.Join(n.Lab.Dir, "bin", program)
		if lab.Virtual() { // There systemd sets the runtime's PATH.
			n.Sh(`update-alternatives --quiet --set "$1" "$2"`, program, target)
		} else {
			n.Must(errors.Join(os.RemoveAll(link), os.Symlink(target, link)))
		}
	}
}

// askPort gives the name of the pod that answers on a host port.
func askPort(n *fixture.Node, host string, port int32, timeout time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := n.Dial(ctx, "tcp", net.JoinHostPort(host, fmt.Sprint(port)))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(timeout))
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	reply, err := io.ReadAll(conn)
	_, body, _ := strings.Cut(string(reply), "\r\n\r\n")
	return strings.TrimSpace(body), err
}

func awaitAnswer(n *fixture.Node, host string, port int32, pod string) {
	n.Await(fmt.Sprintf("pod %s to answer on port %d of %s", pod, port, host), func() error {
		if got, err := askPort(n, host, port, time.Second); got != pod {
			return errors.Join(fmt.Errorf("the answer is %q", got), err)
		}
		return nil
	})
}

// echoUDP listens on port 53 of a pod, since the lab's image has no UDP server.
func echoUDP(t *testing.T, n *fixture.Node, pod *corev1.Pod) {
	const server = `$s = IO::Socket::INET->new(Proto => "udp", LocalPort => 53) or die; $s->send($m) while $s->recv($m, 512)`
	n.Spawn("nsenter", "--net="+networkPin(n, n.Sandbox(pod)), "perl", "-MIO::Socket::INET", "-e", server)
	direct, err := n.Dial(t.Context(), "udp", pod.Status.PodIP+":53")
	n.Must(err)
	defer direct.Close()
	n.Await("the UDP server to answer", func() error { return askUDP(direct) })
}

// askUDP sends one datagram on a socket that stays open, as a client that never pauses does.
func askUDP(conn net.Conn) error {
	_ = conn.SetDeadline(time.Now().Add(200 * time.Millisecond))
	fmt.Fprint(conn, "ping")
	_, err := conn.Read(make([]byte, 512))
	return err
}

// watchPort asks a pod over and over until the check is called, which fails if one answer was missing.
func watchPort(t *testing.T, n *fixture.Node, port int32, pod string) (check func()) {
	ctx, stop := context.WithCancel(t.Context())
	failure, answers := make(chan error, 1), 0
	go func() {
		defer close(failure)
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			for _, host := range []string{n.IP, nodeIPv6} {
				if got, err := askPort(n, host, port, 10*time.Second); got != pod {
					failure <- errors.Join(fmt.Errorf("%s answered %q", host, got), err)
					return
				}
				answers++
			}
		}
	}()
	return func() {
		t.Helper()
		stop()
		if err := <-failure; err != nil || answers == 0 {
			t.Errorf("the live pod's port stopped answering after %d answers: %v", answers, err)
		}
	}
}

// leakSandbox deletes a pod while the runtime has a network without portmap, so that its rules and addresses stay.
func leakSandbox(t *testing.T, n *fixture.Node, pod *corev1.Pod, network string) {
	n.UseNetwork("01-other.conflist", "other", "10.251.0.0/24")
	n.ForceDelete(pod)
	n.Await("the sandbox to go", func() error {
		if left := n.Sandboxes(fixture.UID(pod)); len(left) > 0 {
			_, err := n.Run(t.Context(), "crictl", append([]string{"rmp", "-f"}, left...)...)
			return errors.Join(fmt.Errorf("it had %v", left), err)
		}
		return nil
	})
	n.DropNetwork("01-other.conflist", network)
}

func TestHostPorts(t *testing.T) {
	n := startNode(t)
	requireIPTables(t, n)
	n.Sh(`ip address add "$1/128" dev lo; echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad`, nodeIPv6)

	t.Run("a scan needs no program, creates no table and loads no module", func(t *testing.T) {
		n := n.For(t)
		// Each file is missing until its module is loaded.
		const tables = `cat /proc/net/ip_tables_names /proc/net/ip6_tables_names 2>&1 || true; nft list tables | grep -e cni_ || true`
		before := n.Sh(tables)
		r := n.Parse(n.Exec("env", "PATH=/nowhere", n.Binary, "node", "scan", "-o", "json"))
		expect(t, r, "host-port", nil)
		if expectExit(t, r, 0); n.Sh(tables) != before {
			t.Errorf("the tables were %q, and are %q", before, n.Sh(tables))
		}
	})
	for i, backend := range []struct{ name, portmap, iptables string }{
		{"iptables-legacy", "iptables", "legacy"}, {"iptables-nft", "iptables", "nft"}, {"nftables", "nftables", "nft"},
	} {
		t.Run("a blocked port answers again under "+backend.name, func(t *testing.T) {
			n := n.For(t)
			useIPTables(n, backend.iptables)
			network := fmt.Sprint("ports", i)
			n.UsePortmapNetwork("05-ports.conflist", network, backend.portmap, fmt.Sprintf("10.240.%d.0/24", i), fmt.Sprintf("fd00:240:%d::/64", i+1))
			testBlockedPort(t, n, network, int32(8000+10*i))
		})
	}
	t.Run("planted rules", func(t *testing.T) { testPlantedRules(t, n.For(t)) })
	t.Run("a removal that cannot work says why, and frees nothing", func(t *testing.T) { testFailingRemovals(t, n.For(t)) })
	t.Run("the agent removes rules only once it is told to", func(t *testing.T) {
		n := n.For(t)
		id := plantLeakedPort(n, 9200, "10.9.2.2")
		flags := []string{"--mode=remove", "--cni-repair=off", "--skip=cgroup", anyAge, quickPasses, noDelay}
		agent := n.StartAgent(flags...)
		agent.AwaitPasses(2)
		agent.AwaitMetric(`swab_node_findings{kind="host-port",verdict="garbage"}`, 1)
		agent.Stop()
		expectText(t, n.NATRules(), id)
		agent = n.StartAgent(append(flags, "--remove=host-port,ipam")...)
		agent.AwaitMetric(`swab_node_removals_total{kind="host-port"}`, 1)
		agent.AwaitMetric(`swab_node_removals_total{kind="ipam"}`, 1)
		agent.Stop()
	})
	t.Run("Flannel's files", func(t *testing.T) { testFlannelFiles(t, n.For(t)) })
}

func testBlockedPort(t *testing.T, n *fixture.Node, network string, port int32) {
	live, next := network+"-live", network+"-next"
	old := n.Start(n.Pod(live, fixture.Serves(port+1)), n.Pod(network+"-old", fixture.Serves(port)))[network+"-old"]
	id := n.Sandbox(old)
	awaitAnswer(n, n.IP, port, old.Name)
	leakSandbox(t, n, old, network)
	started := n.Start(n.Pod(next, fixture.Serves(port)))[next]
	awaitAnswer(n, started.Status.PodIP, 80, next)
	echoUDP(t, n, started)
	udp, err := n.Dial(t.Context(), "udp", net.JoinHostPort(n.IP, fmt.Sprint(port)))
	n.Must(err)
	defer udp.Close()
	for _, host := range []string{n.IP, nodeIPv6} {
		awaitAnswer(n, host, port+1, live)
		if got, err := askPort(n, host, port, 200*time.Millisecond); err == nil || askUDP(udp) == nil {
			t.Fatalf("the leaked rule does not block the port on %s: it answers %q", host, got)
		}
	}
	checkLivePort := watchPort(t, n, port+1, live)

	entry := network + "-" + id + "-eth0"
	held := findings{}
	for flag, verdict := range map[string]string{"--skip=cgroup": "keep HeldByHostPort", "--only=ipam,cni-cache": "stuck HeldByHostPort"} {
		for _, address := range old.Status.PodIPs {
			held[network+"/"+address.IP] = verdict
		}
		r := n.Sweep(flag, anyAge)
		expect(t, r, "ipam", held)
		expect(t, r, "cni-cache", findings{entry: verdict})
		expectText(t, r.Find("cni-cache", entry).Message, "--remove host-port,ipam,cni-cache")
	}
	// As in the agent's pod.
	inPod := n.Exec("env", "SWAB_REMOVE=ipam", n.Binary, "node", "sweep", "--only=host-port", anyAge)
	expectText(t, inPod.Stdout, "excluded", fmt.Sprintf("%d/udp to %s:53", port, old.Status.PodIP), "--remove host-port")
	expect(t, n.Sweep("--only=host-port"), "host-port", findings{id: "keep TooYoung"})

	// Without a PATH of its own, to show that portmap gets the runtime's.
	r := n.Parse(n.Exec("env", "PATH=/nowhere", n.Binary, "node", "sweep", "-o", "json", "--remove=host-port,ipam,cni-cache", anyAge))
	expect(t, r, "host-port", findings{id: "garbage SandboxGone removed"})
	expect(t, r, "cni-cache", findings{entry: "garbage SandboxGone removed"})
	if len(r.Unseen) > 0 || r.Total("ipam").Removed != 2 || strings.Contains(n.NATRules(), id) {
		t.Errorf("got %s, and the rules are:\n%s", r.Stdout, n.NATRules())
	}
	awaitAnswer(n, n.IP, port, next)
	awaitAnswer(n, nodeIPv6, port, next)
	n.Within(10*time.Second).Await("the UDP client that never paused to get an answer", func() error { return askUDP(udp) })
	checkLivePort()
}

// plantLeakedPort leaves all that a sandbox of the network "lab" would: a rule, a reservation and a cache entry.
func plantLeakedPort(n *fixture.Node, port int, address string) (id string) {
	id = fixture.NewID()
	n.PlantHostPort("lab", id, port, address)
	n.Write(fixture.IPAMDir+"/lab/"+address, id+"\r\neth0")
	n.Write(fixture.CacheDir+"/lab-"+id+"-eth0", fixture.CacheEntry(id))
	return id
}

func testPlantedRules(t *testing.T, n *fixture.Node) {
	useIPTables(n, "nft")
	n.UsePortmapNetwork("05-ports.conflist", "pods", "iptables", "10.241.0.0/24")
	stranger := n.Start(n.Pod("stranger", fixture.Serves(9100)), n.Pod("finished", fixture.Serves(9099), runOnce("sh", "-c", "until [ -e /done ]; do sleep 0.1; done")))
	finished := n.Sandbox(stranger["finished"])
	n.UseNetwork("01-other.conflist", "other", "10.251.0.0/24")
	n.Sh(`crictl exec "$(crictl ps -q --pod "$1")" touch /done || true`, finished)

	want, port := findings{finished: "garbage SandboxStopped"}, 9100
	plant := func(network, id, address, verdict string) string {
		port++
		n.PlantHostPort(network, id, port, address)
		want[id] = verdict
		return id
	}
	plant("pods", fixture.NewID(), stranger["stranger"].Status.PodIP, "garbage SandboxGone")
	awaitAnswer(n, n.IP, int32(port), "stranger")
	plant("other", fixture.NewID(), "10.9.1.2", "garbage SandboxGone")
	plant("other", fixture.NewID(), "10.9.1.3", "keep InUse")
	n.Hold("unshare", "--net", "sh", "-ec", "ip address add 10.9.1.3/32 dev lo; exec sleep 1d")
	plant("bridge", "default-"+fixture.NewID(), "10.4.0.2", "keep NotKubernetes")
	plant("nomad", fixture.NewUID(), "172.26.64.2", "keep NotKubernetes")
	plant("podman", fixture.NewID(), "10.88.0.2", "keep NotKubernetes")
	podman := plant("other", fixture.NewID(), "10.251.0.200", "keep NotKubernetes")
	n.Write(fixture.CacheDir+"/other-"+podman+"-eth0", fmt.Sprintf(`{"kind":"cniCacheV1","containerId":%q,"cniArgs":[["K8S_POD_NAMESPACE","web"],["K8S_POD_NAME","web"]]}`, podman))

	// With so long a name, the comment has no room for the whole id.
	long, cutID := strings.Repeat("n", 180), fixture.NewID()
	n.PlantHostPort(long, cutID, 9150, "10.9.1.4")
	n.Write(fixture.CacheDir+"/"+long+"-"+cutID+"-eth0", strings.Replace(fixture.CacheEntry(cutID), `"lab"`, `"`+long+`"`, 1))
	cutChain := strings.TrimSpace(n.Sh(`iptables -t nat -S | awk '/10.9.1.4:80/ {print $2}'`))
	want[cutChain] = "garbage SandboxGone"

	n.AwaitPhase("finished", corev1.PodSucceeded)
	n.Await("the finished pod's sandbox to stop", func() error {
		_, err := n.Run(t.Context(), "sh", "-c", "crictl pods -q --state notready | grep "+finished)
		return err
	})
	expect(t, n.Scan(anyAge), "host-port", want)
	expect(t, n.Sweep(anyAge, "--only=host-port,ipam"), "host-port", want.swept())
	rules := n.NATRules()
	for name, verdict := range want {
		if strings.Contains(rules, name) == strings.HasPrefix(verdict, "garbage") {
			t.Errorf("%s is %q, and the rules are:\n%s", name, verdict, rules)
		}
	}
	awaitAnswer(n, n.IP, 9100, "stranger")
}

func testFailingRemovals(t *testing.T, n *fixture.Node) {
	useIPTables(n, "legacy")
	id := plantLeakedPort(n, 9300, "10.9.3.2")
	sweep := func(want string, flags ...string) fixture.Finding {
		t.Helper()
		f := n.Sweep(append(flags, anyAge, "--only=host-port,ipam")...).Find("host-port", id)
		if f.Result != want || n.Exists(fixture.IPAMDir+"/lab/10.9.3.2") != (want == "failed") {
			t.Errorf("got %+v, want it %s, and its address to stay unless it is removed", f, want)
		}
		return f
	}
	useIPTables(n, "nft")
	expectText(t, sweep("failed").Error, "left the rules in iptables-legacy", "PATH")
	useIPTables(n, "legacy")
	n.Sh(`mkdir /opt/moved; mv /opt/cni/bin/portmap /opt/moved`)
	defer n.Sh(`mv /opt/moved/portmap /opt/cni/bin`)
	expectText(t, sweep("failed").Error, "portmap is not in /opt/cni/bin", "--cni-bin-dir")
	sweep("removed", "--cni-bin-dir=/opt/moved")
}

func testFlannelFiles(t *testing.T, n *fixture.Node) {
	v := newFileVerdicts(n)
	plant := func(dir, id, verdict string) string {
		n.Write(dir+"/"+id, `{"name": "cbr0", "type": "bridge", "ipam": {"type": "host-local"}}`)
		v.note(id, dir+"/"+id, verdict)
		return id
	}
	const usual = "/var/lib/cni/flannel"
	n.Sweep(anyAge, "--only=cni-cache")
	for _, f := range n.Scan(anyAge, "--only=cni-cache").Findings {
		v.want = v.want.with(findings{f.Name: f.Verdict + " " + f.Reason})
	}
	n.Write("/etc/cni/net.d/90-flannel.conf", `{"name": "cbr0", "type": "flannel", "dataDir": "/opt/flannel"}`)
	leaked := plant(usual, fixture.NewID(), "garbage SandboxGone")
	plant("/opt/flannel", fixture.NewID(), "garbage SandboxGone")
	plant(usual, n.Sandbox(n.Start(n.Pod("flannel"))["flannel"]), "")
	plant(usual, "notes", "")
	n.Write(fixture.IPAMDir+"/cbr0/10.9.4.2", plant(usual, fixture.NewID(), "keep InUse"))
	if r := n.Sweep(anyAge, "--only=cni-cache"); r.Find("cni-cache", leaked).Result != "excluded" {
		t.Errorf("a command line that an older release took now removes more: %s", r.Stdout)
	}
	v.sweep(t, "cni-cache", 0, anyAge, "--remove=cni-cache")
}
