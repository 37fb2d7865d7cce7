//go:build linux

package sweep

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/report"
)

const reasonPinsUnknown report.Reason = "PinsUnknown"

var netnsKind = kind{name: "netns", needsAllSandboxes: true, releasesOthers: true, list: listPins}

// listPins leaves out names in no runtime's scheme: containerd's is "cni-<uuid>", and CRI-O's a bare UUID.
func listPins(_ context.Context, p *pass) ([]candidate, error) {
	runtime := p.node.Runtime
	dirs, err := host.ChooseDirs(p.options.Dirs.NetworkPins, "/var/run/netns", filepath.Join(filepath.Dir(runtime.Socket), "io.containerd.grpc.v1.cri/netns"))
	return listEntries(dirs, err, func(dir *string, name string) candidate {
		uuid, containerdScheme := strings.CutPrefix(name, "cni-")
		if !apiUID.MatchString(uuid) {
			return nil
		}
		ours := containerdScheme && runtime.Name == "containerd" || !containerdScheme && runtime.Name == "cri-o"
		return pin{entryName: entryName{dir, name}, ownScheme: ours}
	})
}

// pin is a file that keeps a network namespace alive.
type pin struct {
	entryName
	ownScheme bool

	gone bool
	file host.Entry
	// namespace is none if nothing is mounted there any more.
	namespace host.Namespace
	claimed   bool
	// unclear says why the runtime's claims are not all known.
	unclear   error
	processes []int
}

func (p pin) observe(_ context.Context, v *view) (evidence, error) {
	var err error
	if _, p.file, err = host.ReadSmall(p.path(), -1); err != nil || p.file.Type != 0 {
		p.gone = errors.Is(err, fs.ErrNotExist)
		return p, ignore(err, fs.ErrNotExist)
	}
	if err = p.findNamespace(v); err != nil {
		return nil, err
	}
	members, err := v.networkMembers()
	if err != nil {
		return nil, err
	}
	// Asking about every sandbox is slow, and a container's process in the namespace settles it too.
	if p.claimed = slices.ContainsFunc(members[p.namespace], v.inKnownContainer); p.claimed {
		return p, nil
	}
	claims, unclear := v.claimedPins()
	if p.claimed, p.unclear = claims.names[p.base] || claims.namespaces[p.namespace], unclear; p.claimed {
		return p, nil
	}
	open, err := v.openFiles()
	if err != nil {
		return nil, err
	}
	p.processes = sorted(slices.Concat(members[p.namespace], open.Named(p.base), open.Network(p.namespace)))
	return p, nil
}

// findNamespace also looks in other mount namespaces, where the unlink would detach whatever is mounted.
func (p *pin) findNamespace(v *view) (err error) {
	if p.namespace, err = host.NamespaceAt(p.path()); p.namespace != 0 || err != nil {
		return err
	}
	mounts, err := v.mounts()
	if err != nil {
		return err
	}
	mount, err := mounts.Using(*p.dir, p.base)
	if mount != nil {
		p.namespace, p.ownScheme = mount.Network, p.ownScheme && mount.Network != 0
	}
	return err
}

func (p pin) judge(w *witnesses) report.Finding {
	const unclaimed = "no sandbox refers to it"
	switch {
	case p.gone:
		return uncounted
	case p.claimed:
		return healthy
	case !p.ownScheme || p.file.Type != 0 || p.file.Size > 0:
		return finding(report.Keep, reasonNotKubernetes, "this node's runtime does not make pins like it")
	case len(p.processes) > 0:
		return finding(report.Keep, reasonInUse, "%s, but processes are in it or hold it open: %s", unclaimed, report.Some(p.processes))
	case p.unclear != nil:
		return doubt(reasonPinsUnknown, "the runtime cannot say which pins its sandboxes use", p.unclear)
	default:
		return w.spare(finding(report.Garbage, reasonSandboxGone, "%s, and no process uses it", unclaimed), "", p.file.Changed)
	}
}

func (p pin) remove(ctx context.Context, _ *view) error {
	return host.RemovePin(ctx, p.path(), p.namespace)
}

func (v *view) inKnownContainer(pid int) bool {
	notHex := func(r rune) bool { return !strings.ContainsRune("0123456789abcdef", r) }
	return slices.ContainsFunc(strings.FieldsFunc(host.CgroupsOf(pid), notHex), v.runtimeHas)
}
