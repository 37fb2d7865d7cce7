//go:build linux

package e2e

import (
	"os"
	"path"
	"slices"
	"testing"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

// startSystemd gives the command that talks to the node's systemd. A node that has none gets a real user
// manager, which leaves the machine alone, in the system manager's place in /run.
func startSystemd(t *testing.T, n *fixture.Node) (systemctl []string) {
	if lab.Virtual() {
		return []string{"systemctl"}
	}
	const systemd = "/lib/systemd/systemd"
	if _, err := os.Stat(systemd); err != nil {
		labtest.Skip(t, "this test needs systemd's programs: "+err.Error())
	}
	n.Write("/run/systemd/system/.keep", "")
	n.Write("/run/units/idle.target", "[Unit]\n")
	n.Spawn("env", "XDG_RUNTIME_DIR=/run", "SYSTEMD_UNIT_PATH=/run/units", systemd, "--user", "--unit=idle.target")
	return []string{"XDG_RUNTIME_DIR=/run", "systemctl", "--user"}
}

func TestStopsTheUnitThatHoldsALeakedCgroup(t *testing.T) {
	n := startNode(t)
	live := fixture.UID(n.Start(n.Pod("live"))["live"])
	// With the systemd driver, a kubelet would stop the leaked slice itself.
	n.Must(n.StopKubelet(t.Context()))
	command := startSystemd(t, n)
	systemctl := func(args ...string) (string, error) {
		return n.Run(t.Context(), "env", slices.Concat(command, args)...)
	}
	leaked, unheld := fixture.NewUID(), fixture.NewUID()
	leakedUnit, liveUnit := path.Base(burstableSlice(leaked)), path.Base(fixture.PodSlice("besteffort", live))
	n.Await("systemd", func() error {
		_, err := systemctl("start", leakedUnit, liveUnit)
		return err
	})
	n.PlantCgroups(burstableSlice(unheld))
	if n.CgroupCopies(burstableSlice(leaked)) == 0 {
		t.Fatal("systemd made no cgroup for its slice")
	}

	expect(t, n.Sweep(anyAge, "--only=cgroup"), "cgroup", findings{"pod" + leaked: "garbage PodGone removed", "pod" + unheld: "garbage PodGone removed"})
	if states, _ := systemctl("is-active", leakedUnit, liveUnit); states != "inactive\nactive\n" {
		t.Errorf("the leaked and the live slice are %q", states)
	}
	_, err := systemctl("daemon-reload")
	n.Must(err)
	expect(t, n.Scan(anyAge, "--only=cgroup"), "cgroup", nil)
}
