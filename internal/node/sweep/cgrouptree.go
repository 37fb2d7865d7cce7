//go:build linux

package sweep

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/report"
)

// cgroupTree is where the cgroups of each pod and container are, across all hierarchies.
type cgroupTree struct {
	pods       map[string]*podCgroups
	containers map[string]*containerCgroups
	// foreign holds the paths, within a hierarchy, of other kubelets' trees.
	foreign map[string]bool
	rooted  bool
}

type podCgroups struct {
	dirs       []string
	containers []*containerCgroups
}

type containerCgroups struct {
	id string
	// podUID is empty for a container that was found in no pod.
	podUID string
	dirs   []string
	// displaced is the part of dirs that lies outside the pod's cgroups.
	displaced []string
}

// podDirs gives the pod's cgroups, and those of its containers that lie elsewhere.
func (t *cgroupTree) podDirs(uid string) []string {
	pod := t.pods[uid]
	if pod == nil {
		return nil
	}
	var dirs []string
	for _, c := range pod.containers {
		dirs = append(dirs, c.displaced...)
	}
	return append(dirs, pod.dirs...)
}

func (t *cgroupTree) containerDirs(id string) []string {
	if c := t.containers[id]; c != nil {
		return c.dirs
	}
	return nil
}

func (p *pass) walkCgroups() (*cgroupTree, error) {
	hierarchies, err := host.CgroupHierarchies()
	if err != nil {
		return nil, err
	}
	return walkCgroups(hierarchies, p.node.Kubelet.CgroupRoot)
}

// walkCgroups reads names only. It never enters a container's cgroup: what is in there is the container's.
func walkCgroups(hierarchies []string, cgroupRoot string) (*cgroupTree, error) {
	walk := cgroupWalk{
		cgroupTree: &cgroupTree{pods: map[string]*podCgroups{}, containers: map[string]*containerCgroups{}, foreign: map[string]bool{}},
		cgroupRoot: cgroupRoot,
	}
	for _, dir := range hierarchies {
		if err := walk.outside(dir, nil); err != nil {
			return nil, err
		}
	}
	// The only tree there is may well be this kubelet's, and then every pod would look empty.
	if !walk.rooted && len(walk.foreign) > 0 {
		return nil, fmt.Errorf("the kubelet's cgroup root %q has no pods, but there is %s", cmp.Or(cgroupRoot, "/"), report.Some(slices.Sorted(maps.Keys(walk.foreign))))
	}
	return walk.cgroupTree, nil
}

type cgroupWalk struct {
	*cgroupTree
	cgroupRoot string
}

// outside walks the part of a hierarchy that is not the kubelet's. parents is the path from its top to dir.
func (w cgroupWalk) outside(dir string, parents []string) error {
	return eachCgroup(dir, func(path, base string, name cgroupName) error {
		// Runtimes put what belongs to no pod at the top, in system.slice or below their own service.
		nearRuntime := len(parents) == 0 || len(parents) <= 2 && parents[0] == "system.slice"
		switch name.role {
		case roleRoot:
			if ownsTree(parents, w.cgroupRoot) {
				w.rooted = true
				return w.inside(path)
			}
			w.foreign[strings.Join(append(slices.Clip(parents), base), "/")] = true
		case roleDisplaced:
			if nearRuntime {
				w.addContainer(path, name, true)
			}
		case roleContainer:
			// Any other name out here is Docker's own, or the like.
			if nearRuntime && strings.HasPrefix(base, "crio-") {
				w.addContainer(path, name, true)
			}
		default:
			return w.outside(path, append(slices.Clip(parents), base))
		}
		return nil
	})
}

// inside walks "kubepods" or one of its QoS classes.
func (w cgroupWalk) inside(dir string) error {
	return eachCgroup(dir, func(path, _ string, name cgroupName) error {
		switch name.role {
		case roleQoS:
			return w.inside(path)
		case rolePod:
			return w.addPod(path, name.podUID)
		default:
			return nil
		}
	})
}

func (w cgroupWalk) addPod(dir, uid string) error {
	pod := w.pod(uid)
	pod.dirs = append(pod.dirs, dir)
	return eachCgroup(dir, func(path, _ string, name cgroupName) error {
		if name.role == roleContainer {
			name.podUID = uid
			w.addContainer(path, name, false)
		}
		return nil
	})
}

func (w cgroupWalk) addContainer(dir string, name cgroupName, displaced bool) {
	c := w.containers[name.containerID]
	if c == nil {
		c = &containerCgroups{id: name.containerID}
		w.containers[c.id] = c
	}
	c.dirs = append(c.dirs, dir)
	if displaced {
		c.displaced = append(c.displaced, dir)
	}
	if c.podUID == "" && name.podUID != "" {
		c.podUID = name.podUID
		pod := w.pod(c.podUID)
		pod.containers = append(pod.containers, c)
	}
}

func (w cgroupWalk) pod(uid string) *podCgroups {
	if w.pods[uid] == nil {
		w.pods[uid] = &podCgroups{}
	}
	return w.pods[uid]
}

func eachCgroup(dir string, visit func(path, base string, name cgroupName) error) error {
	children, err := host.Subdirs(dir)
	if err != nil && !host.CgroupGone(dir, err) {
		return err
	}
	for _, base := range children {
		if err := visit(dir+"/"+base, base, parseCgroupName(base)); err != nil {
			return err
		}
	}
	return nil
}
