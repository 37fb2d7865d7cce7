package disk

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

// Runtime is the runtime's figures.
type Runtime interface {
	Images(context.Context) ([]state.Image, error)
	ImageStores(context.Context) ([]state.ImageStore, error)
	WritableLayers(context.Context) ([]state.WritableLayer, error)
	ExpiredLeases(context.Context) ([]state.Lease, error)
}

// Node is the node to measure.
type Node struct {
	Name, RuntimeName, RuntimeSocket string
	Kubelet                          state.Kubelet
	Runtime                          Runtime
	// RuntimeRoot is the runtime's mount namespace, if that is not ours.
	RuntimeRoot *host.Root
	Sandboxes   func(context.Context) ([]state.Sandbox, error)
	// Scan looks for garbage, and removes none.
	Scan func(context.Context) report.Report
}

// Options says where logs are, and how long one directory or filesystem may take.
type Options struct {
	PodLogs   []string
	ItemLimit time.Duration
}

// walkers is how many directories are measured at once, on a disk that may already be struggling.
const walkers = 4

// Measure gives all that it could learn, and says what it could not.
func Measure(ctx context.Context, n Node, options Options) Usage {
	f := figures{node: n.Name, socket: n.RuntimeSocket, containerd: n.RuntimeName == "containerd"}
	var imagesErr, storesErr, leasesErr, sandboxesErr, dirsErr error
	var reading sync.WaitGroup
	logDirs, logDirsErr := host.ChooseDirs(options.PodLogs, n.Kubelet.PodLogs)
	reading.Go(func() { f.scan = n.Scan(ctx) })
	reading.Go(func() { f.sandboxes, sandboxesErr = n.Sandboxes(ctx) })
	reading.Go(func() { f.images, imagesErr = n.Runtime.Images(ctx) })
	reading.Go(func() { f.stores, storesErr = n.Runtime.ImageStores(ctx) })
	reading.Go(func() { f.layers, f.layersErr = n.Runtime.WritableLayers(ctx) })
	reading.Go(func() { f.dirs, dirsErr = measureDirs(ctx, n.Kubelet.Root, logDirs, options.ItemLimit) })
	if f.containerd {
		reading.Go(func() { f.leases, leasesErr = n.Runtime.ExpiredLeases(ctx) })
	}
	reading.Wait()
	filesystemsErr := f.readFilesystems(ctx, n, logDirs, options.ItemLimit)

	for _, source := range []struct {
		name string
		err  error
	}{
		{"filesystems", errors.Join(storesErr, filesystemsErr)}, {"sandboxes", sandboxesErr}, {"images", imagesErr},
		{"writable layers", f.layersErr}, {"leases", leasesErr}, {"pod directories", errors.Join(logDirsErr, dirsErr)},
	} {
		if source.err != nil {
			f.unseen = append(f.unseen, report.UnseenFrom(source.name, source.err))
		}
	}
	for _, unseen := range f.scan.Unseen {
		if !slices.ContainsFunc(f.unseen, func(u report.Unseen) bool { return u.Source == unseen.Source }) {
			f.unseen = append(f.unseen, unseen)
		}
	}
	return summarize(f)
}

func (f *figures) readFilesystems(ctx context.Context, n Node, logDirs []string, limit time.Duration) error {
	var errs []error
	places := map[uint64]int{}
	add := func(name, path string) {
		space, err := host.Bounded(ctx, host.Call{Group: "statfs", Name: name}, limit, func(context.Context) (host.Filesystem, error) { return host.FilesystemAt(path) })
		if errs = append(errs, err); err != nil {
			return
		}
		if _, seen := places[space.Device]; !seen {
			places[space.Device] = len(f.filesystems)
			f.filesystems = append(f.filesystems, Filesystem{
				Bytes: space.Size, UsedBytes: space.Used, AvailableBytes: space.Available, Inodes: space.Inodes, UsedInodes: space.InodesUsed,
			})
		}
		filesystem := &f.filesystems[places[space.Device]]
		filesystem.Paths = append(filesystem.Paths, name)
	}
	for _, dir := range append([]string{n.Kubelet.Root}, logDirs...) {
		add(dir, dir)
	}
	for _, store := range f.stores {
		dirs, err := n.RuntimeRoot.ChooseDirs(nil, store.Dir)
		if errs = append(errs, err); len(dirs) > 0 {
			add(store.Dir, dirs[0])
		}
	}
	return errors.Join(errs...)
}

// measureDirs adds up the blocks of the pods' logs and emptyDirs, as the kubelet does for its evictions. Asking the
// kubelet would need the right to read nodes/stats, and a kubelet that a full disk has not stopped.
func measureDirs(ctx context.Context, kubeletRoot string, logDirs []string, limit time.Duration) ([]Item, error) {
	items, trees, err := findDirs(kubeletRoot, logDirs)
	errs := make([]error, len(trees))
	var group errgroup.Group
	group.SetLimit(walkers)
	for i, tree := range trees {
		group.Go(func() error {
			if items[i].Bytes, errs[i] = host.Bounded(ctx, host.Call{Group: "disk", Name: tree.Path()}, limit, tree.DiskSpace); errs[i] != nil {
				items[i].Note = "only part of it was measured"
			}
			return nil
		})
	}
	// One error says enough, and a deadline gives each directory the same.
	err = errors.Join(err, group.Wait(), firstOf(errs))
	// A volume in memory is a mount, and takes none of the disk.
	return slices.DeleteFunc(items, func(item Item) bool { return item.Bytes == 0 && item.Note == "" }), err
}

func firstOf(errs []error) error {
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	return nil
}

// findDirs gives an item for each tree.
func findDirs(kubeletRoot string, logDirs []string) (items []Item, trees []host.Tree, _ error) {
	var errs []error
	entries := func(dir string) []string {
		names, err := host.ReadNames(dir)
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			errs = append(errs, err)
		}
		return names
	}
	for _, dir := range logDirs {
		for _, name := range entries(dir) {
			item := Item{Kind: Logs, Name: filepath.Join(dir, name)}
			if parts := strings.SplitN(name, "_", 3); len(parts) == 3 {
				item.Pod, item.PodUID = parts[0]+"/"+parts[1], parts[2]
			}
			items, trees = append(items, item), append(trees, host.Tree{Dir: dir, Name: name})
		}
	}
	for _, uid := range entries(filepath.Join(kubeletRoot, "pods")) {
		dir := filepath.Join(kubeletRoot, "pods", uid, "volumes/kubernetes.io~empty-dir")
		for _, name := range entries(dir) {
			items, trees = append(items, Item{Kind: EmptyDir, Name: name, PodUID: uid}), append(trees, host.Tree{Dir: dir, Name: name})
		}
	}
	return items, trees, errors.Join(errs...)
}
