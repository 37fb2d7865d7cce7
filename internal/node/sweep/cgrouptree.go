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
	// kata has, by sandbox, the cgroups in which Kata runs a virtual machine. They are never swept by themselves.
	kata map[string][]string
	// foreign holds the paths, within a hierarchy, of other kubelets' trees.
	foreign map[string]bool
	// roots is this kubelet's "kubepods" in each hierarchy.
	roots []string
}

type podCgroups struct {
	dirs       cgroupDirs
	containers []*containerCgroups
}

type containerCgroups struct {
	id string
	// podUID is empty for a container that was found in no pod.
	podUID string
	dirs   cgroupDirs
	// displaced is the part of dirs that lies outside the pod's cgroups.
	displaced cgroupDirs
}

// cgroupDirs is the copies of a cgroup. Whole paths would take three times the memory, which counts when thousands have leaked.
type cgroupDirs []entryName

func (d *cgroupDirs) add(dir entryName) {
	if last := len(*d) - 1; last >= 0 && (*d)[last].Base == dir.Base {
		dir.Base = (*d)[last].Base // One string serves every hierarchy.
	}
	*d = append(*d, dir)
}

func (d cgroupDirs) paths() (paths []string) {
	for _, dir := range d {
		paths = append(paths, dir.path())
	}
	return paths
}

// withDisplaced gives the pod's cgroups, after those of its containers that lie elsewhere.
func (p *podCgroups) withDisplaced() cgroupDirs {
	var displaced cgroupDirs
	for _, c := range p.containers {
		displaced = append(displaced, c.displaced...)
	}
	return slices.Concat(displaced, p.dirs)
}

func (t *cgroupTree) podDirs(uid string) []string {
	if pod := t.pods[uid]; pod != nil {
		return pod.withDisplaced().paths()
	}
	return nil
}

func (t *cgroupTree) containerDirs(id string) []string {
	if c := t.containers[id]; c != nil {
		return c.dirs.paths()
	}
	return nil
}

func (p *pass) walkCgroups() (*cgroupTree, error) {
	hierarchies, err := p.kernel.cgroupHierarchies()
	if err != nil {
		return nil, err
	}
	return walkCgroups(p.kernel, hierarchies, p.node.Kubelet.CgroupRoot)
}

// walkCgroups reads names only. It never enters a container's cgroup: what is in there is the container's.
func walkCgroups(files files, hierarchies []string, cgroupRoot string) (*cgroupTree, error) {
	walk := cgroupWalk{
		cgroupTree: &cgroupTree{pods: map[string]*podCgroups{}, containers: map[string]*containerCgroups{}, kata: map[string][]string{}, foreign: map[string]bool{}},
		cgroupRoot: cgroupRoot, files: files,
	}
	for _, dir := range hierarchies {
		if err := walk.outside(dir, nil); err != nil {
			return nil, err
		}
	}
	// The only tree there is may well be this kubelet's, and then every pod would look empty.
	if len(walk.roots) == 0 && len(walk.foreign) > 0 {
		return nil, fmt.Errorf("the kubelet's cgroup root %q has no pods, but there is %s", cmp.Or(cgroupRoot, "/"), report.Some(slices.Sorted(maps.Keys(walk.foreign))))
	}
	return walk.cgroupTree, nil
}

type cgroupWalk struct {
	*cgroupTree
	cgroupRoot string
	files      files
}

// outside walks the part of a hierarchy that is not the kubelet's. parents is the path from its top to dir.
func (w cgroupWalk) outside(dir string, parents []string) error {
	return w.eachCgroup(dir, func(child entryName, name cgroupName) error {
		path, base := child.path(), child.Base
		w.noteKata(path)
		// Runtimes put what belongs to no pod at the top, in system.slice or below their own service.
		nearRuntime := len(parents) == 0 || len(parents) <= 2 && parents[0] == "system.slice"
		switch name.role {
		case roleRoot:
			if ownsTree(parents, w.cgroupRoot) {
				w.roots = append(w.roots, path)
				return w.inside(path)
			}
			w.foreign[strings.Join(append(slices.Clip(parents), base), "/")] = true
		case roleDisplaced:
			if nearRuntime {
				w.addContainer(child, name, true)
			}
		case roleContainer:
			// Any other name out here is Docker's own, or the like.
			if nearRuntime && strings.HasPrefix(base, "crio-") {
				w.addContainer(child, name, true)
			}
		default:
			return w.outside(path, append(slices.Clip(parents), base))
		}
		return nil
	})
}

// inside walks "kubepods" or one of its QoS classes.
func (w cgroupWalk) inside(dir string) error {
	return w.eachCgroup(dir, func(child entryName, name cgroupName) error {
		switch name.role {
		case roleQoS:
			return w.inside(child.path())
		case rolePod:
			return w.addPod(child, name.podUID)
		default:
			return nil
		}
	})
}

func (w cgroupWalk) addPod(dir entryName, uid string) error {
	w.pod(uid).dirs.add(dir)
	return w.eachCgroup(dir.path(), func(child entryName, name cgroupName) error {
		if w.noteKata(child.path()); name.role == roleContainer {
			name.podUID = uid
			w.addContainer(child, name, false)
		}
		return nil
	})
}

func (w cgroupWalk) noteKata(dir string) {
	cut := max(0, len(dir)-runtimeIDLength)
	if strings.HasSuffix(dir[:cut], "/kata_") || strings.HasSuffix(dir[:cut], "/kata_overhead/") {
		w.kata[dir[cut:]] = append(w.kata[dir[cut:]], dir)
	}
}

func (w cgroupWalk) addContainer(dir entryName, name cgroupName, displaced bool) {
	c := w.containers[name.containerID]
	if c == nil {
		c = &containerCgroups{id: name.containerID}
		w.containers[c.id] = c
	}
	c.dirs.add(dir)
	if displaced {
		c.displaced.add(dir)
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

func (w cgroupWalk) eachCgroup(dir string, visit func(entryName, cgroupName) error) error {
	children, err := w.files.ChildCgroups(dir)
	if err != nil && !host.CgroupGone(dir, err) {
		return err
	}
	for _, base := range children {
		if err := visit(entryName{&dir, base}, parseCgroupName(base)); err != nil {
			return err
		}
	}
	return nil
}
