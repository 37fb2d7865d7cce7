package host

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Mounts is the mounts of every mount namespace. One directory has different paths in different namespaces,
// so mounts are compared by their place within a filesystem.
type Mounts struct {
	// byID has the mounts of all namespaces, since the CNI's directories may be in the runtime's.
	byID map[int]mountPlace
	// uses is sorted by place.
	uses        []mountUse
	networkPins handles
}

// place is a path from the root of one filesystem.
type place struct {
	major, minor int
	path         string
}

func (p place) compare(other place) int {
	return cmp.Or(p.major-other.major, p.minor-other.minor, strings.Compare(p.path, other.path))
}

// mountPlace is the place that a mount shows, and where it shows it.
type mountPlace struct {
	place
	point string
}

// of gives the place of a path that lies on this mount.
func (m mountPlace) of(path string) place {
	return place{m.major, m.minor, filepath.Join(m.path, strings.TrimPrefix(path, m.point))}
}

type mountUse struct {
	place
	Mount
}

// ReadMounts reads the kernel's tables only, and so cannot hang on a dead mount.
func ReadMounts() (*Mounts, error) {
	ours, err := NamespaceAt("/proc/self/ns/mnt")
	if err != nil {
		return nil, err
	}
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, err
	}
	mounts, others := &Mounts{byID: map[int]mountPlace{}, networkPins: handles{}}, handles{}
	mounts.add(table, "")
	for _, m := range table {
		if pinned := namespaceIn(m.Root, "mnt"); pinned != 0 {
			others[pinned] = append(others[pinned], m.Mountpoint)
		}
	}
	if err := eachThreadNamespace("mnt", func(_ int, namespace Namespace, handle string) {
		others[namespace] = append(others[namespace], handle)
	}); err != nil {
		return nil, err
	}
	delete(others, ours)
	if err := onOwnThread(func() error { return mounts.addNamespaces(others) }); err != nil {
		return nil, fmt.Errorf("reading the mounts of other namespaces: %w", err)
	}
	slices.SortStableFunc(mounts.uses, func(a, b mountUse) int { return a.compare(b.place) })
	return mounts, nil
}

// addNamespaces enters each namespace, because a process's own table leaves out what lies outside its root.
func (mounts *Mounts) addNamespaces(others handles) error {
	root, err := openDir("/")
	if err != nil {
		return err
	}
	defer root.Close()
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	for namespace, paths := range others {
		entered, err := others.enter(namespace)
		if err != nil {
			return err
		}
		if !entered {
			continue
		}
		table, err := threadMounts(root)
		// Back among our own files, though not in our own namespace, so that the next handle can be found.
		if err := errors.Join(err, changeRoot(int(root.Fd()))); err != nil {
			return err
		}
		mounts.add(table, paths[0])
	}
	return nil
}

func threadMounts(root *os.File) ([]*mountinfo.Info, error) {
	fd, err := unix.Openat(int(root.Fd()), "proc/thread-self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open mountinfo", err)
	}
	file := os.NewFile(uintptr(fd), "mountinfo")
	defer file.Close()
	return mountinfo.GetMountsFromReader(file, nil)
}

func (mounts *Mounts) add(table []*mountinfo.Info, namespace string) {
	byID := map[int]mountPlace{}
	for _, m := range table {
		byID[m.ID] = mountPlace{place{m.Major, m.Minor, m.Root}, m.Mountpoint}
		// The id of a mount that has gone since is given out again, and then the earlier table, which starts with our own, counts.
		if _, taken := mounts.byID[m.ID]; !taken {
			mounts.byID[m.ID] = byID[m.ID]
		}
	}
	for _, m := range table {
		mount := Mount{Point: m.Mountpoint, Namespace: namespace, Network: namespaceIn(m.Root, "net")}
		if parent, found := byID[m.Parent]; found {
			mounts.uses = append(mounts.uses, mountUse{parent.of(m.Mountpoint), mount})
		}
		if mount.Network != 0 {
			mounts.addNetworkPin(mount)
		} else if m.Root != "/" {
			mounts.uses = append(mounts.uses, mountUse{byID[m.ID].of(m.Mountpoint), mount})
		}
	}
}

func (mounts *Mounts) addNetworkPin(m Mount) {
	if thread, ofThread := strings.CutSuffix(m.Namespace, "/ns/mnt"); ofThread {
		m.Point = thread + "/root" + m.Point
	}
	mounts.networkPins[m.Network] = append(mounts.networkPins[m.Network], m.Point)
}

// Using finds a mount that is at or below an entry of a directory, or that is a bind of a part of it.
// It does not touch the entry. The result is nil if there is none.
func (mounts *Mounts) Using(dir, name string) (*Mount, error) {
	parent, err := openDir(dir)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	return mounts.using(int(parent.Fd()), name)
}

func (mounts *Mounts) using(dir int, name string) (*Mount, error) {
	id, err := mountID(dir)
	if err != nil {
		return nil, err
	}
	path, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(dir))
	if err != nil {
		return nil, err
	}
	mount, found := mounts.byID[id]
	if !found || !strings.HasPrefix(path, mount.point) {
		return nil, fmt.Errorf("%s is on a mount that is not in the mount table", path)
	}
	at := mount.of(filepath.Join(path, name))
	search := func(p place) (int, bool) { return slices.BinarySearchFunc(mounts.uses, p, mountUse.compare) }
	if i, found := search(at); found {
		return &mounts.uses[i].Mount, nil
	}
	// "0" is the byte after "/", so these two enclose all that is below.
	first, _ := search(place{at.major, at.minor, at.path + "/"})
	if end, _ := search(place{at.major, at.minor, at.path + "0"}); first < end {
		return &mounts.uses[first].Mount, nil
	}
	return nil, nil
}

// mountID tells a bind from the filesystem that it is a part of, which a device number does not.
func mountID(fd int) (int, error) {
	var stat unix.Statx_t
	if err := unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_MNT_ID, &stat); err == nil && stat.Mask&unix.STATX_MNT_ID != 0 {
		return int(stat.Mnt_id), nil
	}
	return mountIDFromProc(fd)
}

// mountIDFromProc serves kernels before 5.8.
func mountIDFromProc(fd int) (id int, err error) {
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(fd))
	if err != nil {
		return 0, err
	}
	_, field, _ := strings.Cut(string(info), "mnt_id:")
	if _, err := fmt.Sscan(field, &id); err != nil {
		return 0, fmt.Errorf("the kernel gives no mount id: %w", err)
	}
	return id, nil
}
