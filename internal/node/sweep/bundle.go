package sweep

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/report"
)

// shimFiles says where the runtime's shims keep their files.
type shimFiles struct {
	// bundleDirs have an entry for each id. With containerd that is the bundle, and with CRI-O a link to it.
	bundleDirs []string
	links      bool
	// socketDirs and address give the sockets of containerd's shims. A conmon's socket is in its bundle.
	socketDirs []string
	address    string
}

func (p *pass) findShimFiles(ctx context.Context) (*shimFiles, error) {
	root := p.node.RuntimeRoot
	if p.node.RuntimeName == "cri-o" {
		dirs, err := root.ChooseDirs(nil, filepath.Dir(p.node.RuntimeSocket))
		return &shimFiles{bundleDirs: dirs, links: true}, err
	}
	// The directory is never guessed, because all the bundles of another containerd would look leaked.
	setup, err := p.node.Containerd.ShimSetup(ctx)
	if err != nil {
		return nil, fmt.Errorf("asking containerd for its state directory: %w", err)
	}
	bundles, bundlesErr := root.ChooseDirs(nil, filepath.Join(setup.StateDir, "io.containerd.runtime.v2.task/k8s.io"))
	sockets, socketsErr := root.ChooseDirs(nil, filepath.Join(setup.StateDir, "s"), "/run/containerd/s")
	return &shimFiles{bundleDirs: bundles, socketDirs: sockets, address: setup.Address}, errors.Join(bundlesErr, socketsErr)
}

func (f *shimFiles) hasBundle(id string) bool {
	return slices.ContainsFunc(f.bundleDirs, func(dir string) bool {
		names, _ := host.ReadNames(dir)
		return slices.Contains(names, id)
	})
}

// removeSockets removes a shim's socket and its debug socket. Each is named by a hash of what it serves.
func (f *shimFiles) removeSockets(ctx context.Context, v *view, address, id string) error {
	isSocket := func(_ []string, entry host.Entry) bool { return entry.Type == fs.ModeIrregular }
	for _, dir := range f.socketDirs {
		for _, purpose := range []string{"", "debug"} {
			name := fmt.Sprintf("%x", sha256.Sum256([]byte(filepath.Join(address, "k8s.io", id, purpose))))
			if err := ignore(v.pass.kernel.removeTree(ctx, host.Tree{Dir: dir, Name: name, Expected: isSocket}), fs.ErrNotExist); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) listBundles(files *shimFiles) ([]candidate, error) {
	return p.listEntries(files.bundleDirs, nil, func(dir *string, name string) candidate {
		if !isRuntimeID(name) {
			return nil
		}
		return bundle{entryName: entryName{dir, name}, files: files}
	})
}

// madeByRuntime says what a bundle may hold. A file in an unmounted rootfs may be a container's data.
func madeByRuntime(path []string, entry host.Entry) bool {
	if len(path) == 0 {
		return entry.Type == fs.ModeDir
	}
	// CRI-O copies the node's default secrets to "run".
	return len(path) == 1 || path[0] == "run"
}

// bundleSpec is what containerd's CRI plugin notes in a bundle's config.json.
type bundleSpec struct {
	sandboxID string
	pod       podRef
}

// readBundleSpec gives nothing for a file that is missing or damaged, as a crash leaves it.
func readBundleSpec(dir string) bundleSpec {
	var config struct{ Annotations map[string]string }
	content, _, _ := host.ReadSmall(dir+"/config.json", 4<<20)
	_ = json.Unmarshal(content, &config)
	note := func(key string) string { return config.Annotations["io.kubernetes.cri.sandbox-"+key] }
	spec := bundleSpec{sandboxID: note("id"), pod: podRef{UID: note("uid")}}
	if note("name") != "" {
		spec.pod.Name = note("namespace") + "/" + note("name")
	}
	return spec
}

// forgottenSpecs reads, by id, the bundles of containerd that CRI does not know.
func (v *view) forgottenSpecs(files *shimFiles) (map[string]bundleSpec, error) {
	return v.shims.specs.get(struct{}{}, func() (map[string]bundleSpec, error) {
		specs := map[string]bundleSpec{}
		bundles, err := v.pass.listBundles(files)
		for _, c := range bundles {
			if b := c.(bundle); !v.runtimeHas(b.Base) {
				specs[b.Base] = readBundleSpec(b.path())
			}
		}
		return specs, err
	})
}

// bundle is the directory from which a sandbox or container was started.
type bundle struct {
	entryName
	files *shimFiles

	// Abandoned is set if it is still there, and no shim or task is left to remove it.
	Abandoned bool
	Changed   time.Time
	Pod       podRef
	// tree is the bundle itself. It is empty for a link that leads nowhere.
	tree  host.Tree
	Mount *host.Mount
	// Processes are in its container's cgroups, and Holders have a file open in it.
	Processes, Holders []int
	Unexpected         string
}

func (b bundle) name() string { return "bundle/" + b.Base }

func (b bundle) observe(ctx context.Context, v *view) (evidence, error) {
	if v.runtimeHas(b.Base) || v.hasContainers[b.Base] {
		return b, nil
	}
	_, entry, err := v.pass.kernel.ReadSmall(b.path(), -1)
	if b.Changed = entry.Changed; err != nil {
		return b, ignore(err, fs.ErrNotExist)
	}
	if b.Abandoned, err = b.findTree(ctx, v, entry); err != nil || !b.Abandoned || v.young(b.Changed) {
		return b, err
	}
	cgroups, err := v.cgroups()
	if err != nil {
		return nil, err
	}
	use, err := v.pass.kernel.ReadCgroups(cgroups.containerDirs(b.Base))
	if b.Processes = use.PIDs; err != nil || b.tree.Name == "" {
		return b, err
	}
	return b.observeTree(ctx, v)
}

// findTree reports whether the bundle is abandoned.
func (b *bundle) findTree(ctx context.Context, v *view, entry host.Entry) (bool, error) {
	var spec bundleSpec
	switch {
	case !b.files.links && entry.Type == fs.ModeDir:
		spec, b.tree = readBundleSpec(b.path()), host.Tree{Dir: *b.Dir, Name: b.Base, Expected: madeByRuntime}
	case b.files.links && entry.Type == fs.ModeSymlink:
		target, err := os.Readlink(b.path())
		if err != nil || !strings.HasSuffix(target, "-containers/"+b.Base+"/userdata") {
			return false, ignore(err, fs.ErrNotExist)
		}
		dirs, err := v.pass.node.RuntimeRoot.ChooseDirs(nil, filepath.Dir(target))
		if err != nil {
			return false, err
		}
		if len(dirs) > 0 {
			b.tree = host.Tree{Dir: dirs[0], Name: "userdata", Expected: madeByRuntime}
		}
	default:
		return false, nil
	}
	b.Pod = spec.pod
	shims, err := v.shims.running.get(struct{}{}, v.pass.findShims)
	if err != nil || slices.ContainsFunc(shims, func(s shim) bool { return s.ID == b.Base || s.ID == spec.sandboxID }) {
		return false, err
	}
	if b.files.links || v.young(b.Changed) {
		return true, nil
	}
	hasTask, err := v.hasTask(ctx, b.Base)
	return !hasTask, err
}

func (b bundle) observeTree(ctx context.Context, v *view) (evidence, error) {
	// The mount tables come before any look at the tree, where a dead mount would hang.
	mounts, err := v.mounts()
	if err != nil {
		return nil, err
	}
	if b.Mount, err = mounts.Using(b.tree.Dir, b.tree.Name); b.Mount != nil || err != nil {
		return b, err
	}
	open, err := v.openFiles()
	if err != nil {
		return nil, err
	}
	b.Holders = open.ByName[b.Base]
	_, err = v.pass.kernel.Measure(ctx, b.tree)
	switch at, _ := errors.AsType[*os.PathError](err); {
	case errors.Is(err, host.ErrMounted):
		b.Mount = &host.Mount{Point: at.Path}
	case errors.Is(err, host.ErrUnexpected):
		b.Unexpected = at.Path
	default:
		return b, ignore(err, fs.ErrNotExist)
	}
	return b, nil
}

// judge counts no healthy bundles: while it has a shim, a bundle is part of that.
func (b bundle) judge(o *owners) report.Finding {
	const left = "the runtime does not know this bundle, and its shim has exited"
	if !b.Abandoned || o.runtimeHas(b.Base) || o.hasContainers[b.Base] {
		return uncounted
	}
	// One that is being set up has a mount before the runtime lists it, so the exemptions come first.
	f := o.exempt(finding(report.Garbage, reasonShimGone, left), b.Pod.UID, b.Changed)
	switch {
	case f.Verdict != report.Garbage:
	case len(b.Processes) > 0:
		f = finding(report.Stuck, reasonContainerForgotten, "%s, but processes of %s still run: %s", left, b.Pod.describe(), report.Some(b.Processes))
	case o.runningPerAPI[b.Base]:
		f = finding(report.Keep, reasonStillReported, "%s, but its pod's status still calls its container running", left)
	case b.Mount != nil:
		f = finding(report.Stuck, reasonMounted, "%s, but it is in use by the mount at %s; unmount that, and sweep again", left, b.Mount)
	case b.Unexpected != "":
		f = finding(report.Stuck, reasonDataLeft, "%s, but %s may be somebody's data; move that away or delete it, and sweep again", left, b.Unexpected)
	case len(b.Holders) > 0:
		f = finding(report.Keep, reasonInUse, "%s, but processes have files open in it: %s", left, report.Some(b.Holders))
	}
	f.Pod = cmp.Or(b.Pod.Name, o.podName(b.Pod.UID))
	return f
}

const reasonShimGone report.Reason = "ShimGone"

// remove takes the listed entry last, because that is what leads the next sweep to the rest.
func (b bundle) remove(ctx context.Context, v *view) error {
	if err := b.files.removeSockets(ctx, v, b.files.address, b.Base); err != nil {
		return err
	}
	if !b.files.links {
		return v.pass.kernel.removeTree(ctx, b.tree)
	}
	if b.tree.Name != "" {
		if err := ignore(v.pass.kernel.removeTree(ctx, b.tree), fs.ErrNotExist); err != nil {
			return err
		}
	}
	isLink := func(_ []string, entry host.Entry) bool { return entry.Type == fs.ModeSymlink }
	return v.pass.kernel.removeTree(ctx, host.Tree{Dir: *b.Dir, Name: b.Base, Expected: isLink})
}
