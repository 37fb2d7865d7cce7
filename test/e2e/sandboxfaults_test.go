//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/test/fixture"
)

// failingDEL wraps the bridge plugin, so that teardown fails or hangs for the sandboxes named in /run/fail and /run/hang.
const failingDEL = `#!/bin/sh
if [ "$CNI_COMMAND" = DEL ]; then
  while [ -e "/run/hang/$CNI_CONTAINERID" ]; do sleep 0.1; done
  if [ -e "/run/fail/$CNI_CONTAINERID" ]; then
    echo '{"cniVersion": "1.0.0", "code": 11, "msg": "the datastore is unreachable"}'
    exit 1
  fi
fi
exec /opt/cni/bin/bridge.real
`

func TestFailuresAndTheCap(t *testing.T) {
	n := startNode(t)
	n.Must(n.StopKubelet(t.Context()))
	n.Sh("mv /opt/cni/bin/bridge /opt/cni/bin/bridge.real")
	n.Write("/opt/cni/bin/bridge", failingDEL)
	var ids []string
	for i := range 6 {
		id, _ := n.PlantSandbox(fmt.Sprint("orphan", i))
		ids = append(ids, id)
	}
	failing := ids[0]
	n.Write("/run/fail/"+failing, "")

	r := n.Sweep(anyAge, "--only=sandbox", "--max-removals=2")
	expectExit(t, r, 3)
	if left := len(strings.Fields(n.Sh("crictl pods -q"))); left != 4 || r.Total("sandbox").Removed != 2 || !strings.Contains(r.Stdout, `"result":"capped"`) {
		t.Errorf("with a cap of 2, %d of 6 sandboxes are left: %s", left, r.Stdout)
	}

	hung, _ := n.PlantSandbox("hung")
	n.Write("/run/hang/"+hung, "")
	r = n.Sweep(anyAge, "--only=sandbox", "--max-removals=0", "--timeout=30s")
	expectExit(t, r, 3)
	expectText(t, r.Find("sandbox", failing).Error, "refused to stop it: ", "the datastore is unreachable")
	expectText(t, r.Find("sandbox", hung).Error, "no answer within")
	expect(t, n.Scan(anyAge, "--only=sandbox"), "sandbox", findings{failing: "garbage PodGone", hung: "garbage PodGone"})

	n.Sh("rm -r /run/fail /run/hang")
	expectExit(t, n.Sweep(anyAge, sandboxesAndCgroups), 0)
	if left := n.Sh("crictl pods -q"); left != "" {
		t.Errorf("sandboxes are left: %s", left)
	}
}

func TestMoreSandboxesThanTheRuntimeCanList(t *testing.T) {
	n := startNode(t)
	live := n.Start(n.Pod("live"))["live"]
	n.Must(n.StopKubelet(t.Context()))
	leaked := fixture.NewID()
	n.PlantCgroups(fixture.PodCgroup(fixture.UID(live)) + "/" + leaked)
	orphans := findings{}
	for i := range 9 { // 18 MiB, and containerd sends 16 at most
		id, uid := n.PlantSandbox(fmt.Sprint("orphan", i), func(c *runtimeapi.PodSandboxConfig) {
			c.Annotations["padding"] = strings.Repeat("x", 2<<20)
		})
		n.Sh(`crictl stopp "$1"; mkdir "/var/log/pods/default_orphan_$2"`, id, uid)
		orphans[id] = "garbage PodGone"
	}

	r := n.Sweep(anyAge, sandboxesAndCgroups)
	expect(t, r, "sandbox", orphans.swept())
	expectExit(t, r, 1)
	expectText(t, r.Stderr, "too large for the runtime to send")
	if r.Total("cgroup").Kind != "" {
		t.Errorf("cgroups were judged against a partial list: %s", r.Stdout)
	}
	r = n.Sweep(anyAge, sandboxesAndCgroups)
	expectExit(t, r, 0)
	expectText(t, r.Find("cgroup", leaked).Result, "removed")
	n.Sandbox(live)
}
