package host

import (
	"regexp"
	"strings"
	"time"
)

// Process is one process. Its id and Start together never stand for another.
type Process struct {
	PID int
	// Start counts the clock ticks from the boot to its start.
	Start uint64
	// Started is Start on today's wall clock, so a step of that clock does not change the process's age.
	Started time.Time
	// Args leaves out the program's name.
	Args []string `json:"-"`
}

// Processes finds and ends the processes of the machine.
type Processes struct{}

var podCgroupPart = regexp.MustCompile(`pod[0-9a-f]{8}`)

// InPod reads the content of /proc/PID/cgroup. Seen from another pod's cgroup namespace a path starts
// with ".." and may not show "kubepods", but it still has the "pod<uid>" part.
func InPod(cgroups string) bool {
	return strings.Contains(cgroups, "kubepods") || podCgroupPart.MatchString(cgroups)
}
