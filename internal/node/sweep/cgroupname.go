package sweep

import (
	"regexp"
	"slices"
	"strings"
)

// cgroupRole is what a cgroup is for, going by its name.
type cgroupRole int

const (
	_ cgroupRole = iota
	// roleRoot is "kubepods", under which a kubelet keeps its pods.
	roleRoot
	roleQoS
	rolePod
	roleContainer
	// roleDisplaced is a container beside its pod, not in it, because runtime and kubelet use different drivers.
	roleDisplaced
)

type cgroupName struct {
	role        cgroupRole
	podUID      string
	containerID string
}

const runtimeIDLength = 64

var (
	// systemd names repeat their ancestors, as in kubelet-kubepods-burstable-pod<uid>.slice.
	kubeletSlice = regexp.MustCompile(`^(?:[^:/]+-)?kubepods(-burstable|-besteffort)?(?:-pod([0-9a-f_]+))?\.slice$`)
	// A UUID, or a static pod's hash.
	podUIDForm        = regexp.MustCompile(`^[0-9a-f][0-9a-f-]{31,63}$`)
	containerPrefixes = []string{"crio-conmon-", "crio-", "cri-containerd-", "docker-", ""}
)

func parseCgroupName(name string) cgroupName {
	if id := containerIDIn(name); id != "" {
		return cgroupName{role: roleContainer, containerID: id}
	}
	if parts := strings.Split(name, ":"); len(parts) == 3 {
		if pod := parseCgroupName(parts[0]); pod.role == rolePod && isRuntimeID(parts[2]) {
			return cgroupName{role: roleDisplaced, podUID: pod.podUID, containerID: parts[2]}
		}
		return cgroupName{}
	}
	switch uid, isPod := strings.CutPrefix(name, "pod"); {
	case name == "kubepods":
		return cgroupName{role: roleRoot}
	case name == "burstable" || name == "besteffort":
		return cgroupName{role: roleQoS}
	case isPod && podUIDForm.MatchString(uid):
		return cgroupName{role: rolePod, podUID: uid}
	}
	return parseSliceName(name)
}

func parseSliceName(name string) cgroupName {
	match := kubeletSlice.FindStringSubmatch(name)
	if match == nil {
		return cgroupName{}
	}
	switch qos, uid := match[1], strings.ReplaceAll(match[2], "_", "-"); {
	case podUIDForm.MatchString(uid):
		return cgroupName{role: rolePod, podUID: uid}
	case uid != "":
		return cgroupName{}
	case qos != "":
		return cgroupName{role: roleQoS}
	default:
		return cgroupName{role: roleRoot}
	}
}

func containerIDIn(name string) string {
	name = strings.TrimSuffix(name, ".scope")
	cut := len(name) - runtimeIDLength
	if cut >= 0 && slices.Contains(containerPrefixes, name[:cut]) && isRuntimeID(name[cut:]) {
		return name[cut:]
	}
	return ""
}

// isRuntimeID reports whether text has the form of the ids that containerd, CRI-O and Docker give out.
func isRuntimeID(text string) bool {
	return len(text) == runtimeIDLength && !strings.ContainsFunc(text, notHex)
}

func notHex(r rune) bool { return (r < '0' || r > '9') && (r < 'a' || r > 'f') }

// controllers are the names under which a confused runtime copies the tree at the top of a v2 hierarchy.
var controllers = []string{
	"blkio", "cpu", "cpu,cpuacct", "cpuacct", "cpuset", "devices", "freezer", "hugetlb", "io", "memory", "misc",
	"net_cls", "net_cls,net_prio", "net_prio", "perf_event", "pids", "rdma", "systemd", "unified",
}

// ownsTree reports whether a "kubepods" below these cgroups is this kubelet's, and not a nested cluster's.
func ownsTree(parents []string, cgroupRoot string) bool {
	owned := []string{plainCgroupPath(strings.Split(cgroupRoot, "/"))}
	if owned[0] == "" { // kind's root, in case the flag that sets it was not found
		owned = append(owned, "kubelet")
	}
	return slices.Contains(owned, plainCgroupPath(parents)) ||
		len(parents) > 0 && slices.Contains(controllers, parents[0]) && slices.Contains(owned, plainCgroupPath(parents[1:]))
}

// plainCgroupPath spells a path alike for both drivers: a.slice/a-b_c.slice and a/b-c are both a/b_c.
func plainCgroupPath(parts []string) string {
	var plain []string
	for _, part := range parts {
		if slice, isSlice := strings.CutSuffix(part, ".slice"); isSlice {
			part = slice[strings.LastIndex(slice, "-")+1:]
		}
		if part != "" {
			plain = append(plain, strings.ReplaceAll(part, "-", "_"))
		}
	}
	return strings.Join(plain, "/")
}
