package machine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

// A cgroup is a directory in one of the host's hierarchies.
type cgroup struct {
	Dir        string
	Mountpoint string
	// Controllers is empty in the v2 hierarchy.
	Controllers []string
}

// pureV2 says whether this is the host's only hierarchy.
func (c cgroup) pureV2() bool { return c.Mountpoint == cgroupRoot }

// Check says why this process cannot boot a machine.
func Check() error {
	if os.Geteuid() != 0 {
		return errors.New("nodes need root")
	}
	cgroups, err := ownCgroups()
	if err != nil {
		return err
	}
	for _, own := range cgroups {
		if err := unix.Access(own.Dir, unix.W_OK); err != nil {
			return fmt.Errorf("cannot make cgroups in %s (a container must be privileged): %w", own.Dir, err)
		}
		if own.pureV2() {
			return checkDelegation(own.Dir)
		}
	}
	return nil
}

// ownCgroups returns this process's cgroup in each mounted hierarchy.
func ownCgroups() ([]cgroup, error) {
	process, err := procfs.Self()
	if err != nil {
		return nil, err
	}
	memberships, err := process.Cgroups()
	if err != nil {
		return nil, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(cgroupRoot))
	if err != nil {
		return nil, err
	}
	var cgroups []cgroup
	for _, member := range memberships {
		i := slices.IndexFunc(mounts, func(m *mountinfo.Info) bool { return holds(m, member.Controllers) })
		if i < 0 {
			continue
		}
		below, err := filepath.Rel(mounts[i].Root, member.Path)
		if err != nil || !filepath.IsLocal(below) {
			return nil, fmt.Errorf("this process's cgroup %s is not visible under %s", member.Path, mounts[i].Mountpoint)
		}
		own := cgroup{Dir: filepath.Join(mounts[i].Mountpoint, below), Mountpoint: mounts[i].Mountpoint, Controllers: member.Controllers}
		if own.pureV2() && filepath.Base(own.Dir) == callersLeaf {
			own.Dir = filepath.Dir(own.Dir)
		}
		cgroups = append(cgroups, own)
	}
	if len(cgroups) == 0 {
		return nil, errors.New("no cgroup hierarchy is mounted under " + cgroupRoot)
	}
	return cgroups, nil
}

func holds(mount *mountinfo.Info, controllers []string) bool {
	if len(controllers) == 0 {
		return mount.FSType == "cgroup2"
	}
	return mount.FSType == "cgroup" && slices.Contains(strings.Split(mount.VFSOptions, ","), controllers[0])
}
