//go:build linux

package sweep

import (
	"os"
	"slices"

	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/node/host"
)

// sandboxProcesses finds the processes that forbid removing a sandbox: whatever is in its network
// namespace and, for an orphan, in its pod's cgroups. The sandbox's own processes do not count.
func (v *view) sandboxProcesses(s cri.Sandbox, status cri.Status) ([]int, error) {
	pids, err := v.networkProcesses(status)
	if err != nil {
		return nil, err
	}
	if v.pods[s.PodUID] == nil {
		inCgroups, err := v.workloadProcesses(s.PodUID)
		if err != nil {
			return nil, err
		}
		pids = slices.Concat(pids, inCgroups)
	}
	tree, err := v.cgroups()
	if err != nil {
		return nil, err
	}
	own, err := host.ReadCgroups(tree.containerDirs(s.ID))
	if err != nil {
		return nil, err
	}
	pids = without(pids, own.PIDs)
	if status.PID != 0 {
		pids = without(pids, []int{status.PID})
	}
	return pids, nil
}

// workloadProcesses finds the processes in a pod's cgroups, apart from those of its sandboxes.
func (v *view) workloadProcesses(podUID string) ([]int, error) {
	return v.workloads.get(podUID, func() ([]int, error) {
		tree, err := v.cgroups()
		if err != nil {
			return nil, err
		}
		all, err := host.ReadCgroups(tree.podDirs(podUID))
		if err != nil {
			return nil, err
		}
		var sandboxDirs []string
		for _, s := range v.podSandboxes[podUID] {
			sandboxDirs = append(sandboxDirs, tree.containerDirs(s.ID)...)
		}
		own, err := host.ReadCgroups(sandboxDirs)
		return without(all.PIDs, own.PIDs), err
	})
}

func (v *view) networkProcesses(status cri.Status) ([]int, error) {
	if status.HostNetwork {
		return nil, nil
	}
	namespace, err := networkOf(status)
	if err != nil || namespace == 0 {
		return nil, err
	}
	// CRI-O pins the node's own namespace for a host-network pod.
	if own, err := host.NetworkNamespaceOf(os.Getpid()); err != nil || namespace == own {
		return nil, err
	}
	members, err := v.networkMembers()
	return members[namespace], err
}

// networkOf gives a sandbox's network namespace: none if it has lost it, or the runtime does not say.
func networkOf(status cri.Status) (host.Namespace, error) {
	if status.NetworkPin != "" {
		if namespace, err := host.NamespaceAt(status.NetworkPin); err != nil || namespace != 0 {
			return namespace, err
		}
	}
	if status.PID == 0 {
		return 0, nil
	}
	return host.NetworkNamespaceOf(status.PID)
}

// without gives a sorted copy. It keeps 0, which stands for any number of processes that cannot be seen.
func without(pids, own []int) []int {
	return sorted(slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return pid != 0 && slices.Contains(own, pid) }))
}
