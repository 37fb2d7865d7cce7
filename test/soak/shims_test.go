//go:build linux && soak

package soak

import (
	"fmt"

	"github.com/swab-gc/swab/test/fixture"
)

const (
	stackedPoint = "/mnt/stacked"
	stackHeight  = 12
	// plantedThisBoot goes in a reboot, as mounts and processes do.
	plantedThisBoot = "/run/soak-mounts"
)

// untilReboot is what the agent must report and leave alone: a shim whose container runs, and two leaked mounts.
type untilReboot struct {
	shim   fixture.Shim
	staged string
}

func (n *node) plantShimsAndMounts() {
	shim := n.PlantShim()
	n.leaks = append(n.leaks, leak{"shim", "/proc/" + shim.PID + "/cmdline", shim.ID}, leak{"shim bundle", shim.Bundle, ""}, leak{"shim socket", shim.Socket, ""})
	if n.Exists(plantedThisBoot) {
		n.checkUntilReboot()
		return
	}
	n.untilReboot = untilReboot{shim: n.PlantShim(), staged: n.StageVolume("leaked", "/mnt/data")}
	// A running kubelet does not look at the other driver's names.
	cgroup := fixture.PodSlice("burstable", fixture.NewUID()) + "/cri-containerd-" + n.untilReboot.shim.ID + ".scope"
	n.PlantCgroups(cgroup)
	n.Occupy(cgroup)
	n.Sh(`mkdir -p "$1"; for i in $(seq "$2"); do mount -t tmpfs none "$1"; done; touch "$3"`, stackedPoint, fmt.Sprint(stackHeight), plantedThisBoot)
}

func (n *node) checkUntilReboot() {
	if !n.Runs(n.untilReboot.shim.PID) {
		n.referee.Record.Violation("%s: a shim was ended while its container ran", n.Name)
	}
	if n.MountsAt(n.untilReboot.staged) != 1 || n.MountsAt(stackedPoint) != stackHeight {
		n.referee.Record.Violation("%s: a leaked mount was unmounted", n.Name)
	}
}

// shimsAndMountsLeft wants what had to stay reported, and nothing else of those kinds.
func (n *node) shimsAndMountsLeft() error {
	want := map[string]string{}
	if n.Exists(plantedThisBoot) {
		n.checkUntilReboot()
		want = map[string]string{n.untilReboot.shim.ID: "ContainerForgotten", n.untilReboot.staged: "StagedUnused", stackedPoint: "Stacked"}
	}
	r := n.Scan("--only=shim,mount", "--min-age="+minAge.String())
	for _, f := range r.Findings {
		if want[f.Name] != f.Reason {
			return fmt.Errorf("there is %+v", f)
		}
	}
	if len(r.Findings) != len(want) || len(r.Unseen) > 0 {
		return fmt.Errorf("want %v, and got:\n%s", want, r.Stdout)
	}
	return nil
}
