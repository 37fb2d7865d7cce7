package host

import (
	"strconv"

	"github.com/moby/sys/mountinfo"
)

// CountMounts reads the kernel's table only, and so cannot hang on a dead mount.
func CountMounts() (MountCounts, error) {
	counts := MountCounts{ByPoint: map[string]int{}}
	counts.Limit, _ = strconv.Atoi(firstValue("/proc/sys/fs/mount-max"))
	// Every line is skipped once it is counted, because there can be a hundred thousand.
	_, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		counts.ByPoint[m.Mountpoint]++
		counts.Total++
		return true, false
	})
	return counts, err
}
