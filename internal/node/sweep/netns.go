package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

const reasonPinsUnknown report.Reason = "PinsUnknown"

var netnsKind = kind{name: "netns", needsAllSandboxes: true, releasesOthers: true, list: listPins}

// listPins leaves out names in no runtime's scheme: containerd's is "cni-<uuid>", and CRI-O's a bare UUID.
func listPins(_ context.Context, p *pass) ([]candidate, error) {
	dirs, err := p.node.RuntimeRoot.ChooseDirs(p.options.Dirs.NetworkPins, "/var/run/netns", filepath.Join(filepath.Dir(p.node.RuntimeSocket), "io.containerd.grpc.v1.cri/netns"))
	p.lookedIn("netns", dirs...)
	pins, err := listEntries(dirs, err, func(dir *string, name string) candidate {
		uuid, containerdScheme := strings.CutPrefix(name, "cni-")
		if !apiUID.MatchString(uuid) {
			return nil
		}
		ours := containerdScheme && p.node.RuntimeName == "containerd" || !containerdScheme && p.node.RuntimeName == "cri-o"
		return pin{entryName: entryName{dir, name}, ownScheme: ours}
	})
	others, othersErr := listCRIOPins(p, dirs)
	return append(pins, others...), errors.Join(err, othersErr)
}

// pin is a file that keeps a namespace alive.
type pin struct {
	entryName
	// nsType is "ipc" or "uts". It is empty for a network.
	nsType    string
	ownScheme bool

	gone bool
	file host.Entry
	// namespace is none if nothing is mounted there any more.
	namespace  host.Namespace
	referenced bool
	// refsErr says why the pins that sandboxes refer to are not all known.
	refsErr   error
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
	members, err := v.membersOf(p.nsType)
	if err != nil {
		return nil, err
	}
	// Asking about every sandbox is slow, and a container's process in the namespace settles it too.
	if p.referenced = slices.ContainsFunc(members[p.namespace], v.inKnownContainer); p.referenced {
		return p, nil
	}
	refs, refsErr := v.pinRefs()
	if p.nsType != "" {
		refsErr = cmp.Or(refsErr, refs.othersErr)
	}
	if p.referenced, p.refsErr = refs.names[p.base] || refs.namespaces[p.namespace], refsErr; p.referenced {
		return p, nil
	}
	open, err := v.openFiles()
	if err != nil {
		return nil, err
	}
	p.processes = sorted(slices.Concat(members[p.namespace], open.ByName[p.base], open.ByNetwork[p.namespace]))
	return p, nil
}

func (v *view) membersOf(nsType string) (map[host.Namespace][]int, error) {
	if nsType == "" {
		return v.networkMembers()
	}
	return v.members.get(nsType, func() (map[host.Namespace][]int, error) { return v.pass.kernel.namespaceMembers(nsType) })
}

// findNamespace also looks in other mount namespaces, where the unlink would detach whatever is mounted.
func (p *pin) findNamespace(v *view) (err error) {
	if p.namespace, err = v.pass.kernel.namespaceAt(p.path()); p.namespace != 0 || err != nil {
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

func (p pin) judge(o *owners) report.Finding {
	const unreferenced = "no sandbox refers to it"
	switch {
	case p.gone:
		return uncounted
	case p.referenced:
		return healthy
	case !p.ownScheme || p.file.Type != 0 || p.file.Size > 0:
		return finding(report.Keep, reasonNotKubernetes, "this node's runtime does not make pins like it")
	case len(p.processes) > 0:
		return finding(report.Keep, reasonInUse, "%s, but processes are in it or hold it open: %s", unreferenced, report.Some(p.processes))
	case p.refsErr != nil:
		return unknown(reasonPinsUnknown, "the runtime cannot say which pins its sandboxes use", p.refsErr)
	default:
		return o.exempt(finding(report.Garbage, reasonSandboxGone, "%s, and no process uses it", unreferenced), "", p.file.Changed)
	}
}

func (p pin) remove(ctx context.Context, v *view) error {
	return v.pass.kernel.removePin(ctx, p.path(), p.namespace)
}

func (v *view) inKnownContainer(pid int) bool {
	notHex := func(r rune) bool { return !strings.ContainsRune("0123456789abcdef", r) }
	return slices.ContainsFunc(strings.FieldsFunc(v.pass.kernel.cgroupsOf(pid), notHex), v.runtimeHas)
}

// pinRefs is the pins that sandboxes refer to.
type pinRefs struct {
	names      map[string]bool
	namespaces map[host.Namespace]bool
	// othersErr says why the IPC and UTS pins are not all known, although those of the networks may be.
	othersErr error
}

// readPinRefs gives the references that it could learn, even with an error about the others.
func (v *view) readPinRefs(ctx context.Context) (pinRefs, error) {
	refs := pinRefs{names: map[string]bool{}, namespaces: map[host.Namespace]bool{}}
	var mutex sync.Mutex
	var refsErr error
	forEach(maps.Keys(v.sandboxes), func(id string) {
		status, err := v.status(ctx, id)
		var namespace host.Namespace
		if status.NetworkPin != "" || status.HostNetwork || status.NetworkClosed {
			namespace, err = v.networkOf(status)
		} else if err == nil {
			err = errors.New("neither its status nor the CNI cache names its pin")
		}
		mutex.Lock()
		defer mutex.Unlock()
		refs.names[filepath.Base(status.NetworkPin)], refs.namespaces[namespace] = true, namespace != 0
		// CRI-O gives all of a sandbox's pins one name, so any of them tells it.
		refs.names[filepath.Base(status.OtherPin)] = true
		if err == nil && status.NetworkPin == "" && status.OtherPin == "" {
			refs.othersErr = fmt.Errorf("sandbox %s: its status names no pin", shortID(id))
		}
		if ignore(err, state.ErrNoSandbox) != nil {
			refsErr = fmt.Errorf("sandbox %s: %w", shortID(id), err)
		}
	})
	return refs, refsErr
}
