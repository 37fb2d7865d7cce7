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
	pins, err := p.listEntries(dirs, err, func(dir *string, name string) candidate {
		uuid, containerdScheme := strings.CutPrefix(name, "cni-")
		if !apiUID.MatchString(uuid) {
			return nil
		}
		ours := containerdScheme && p.node.RuntimeName == "containerd" || !containerdScheme && p.node.RuntimeName == "cri-o"
		return pin{entryName: entryName{dir, name}, OwnScheme: ours}
	})
	others, othersErr := listCRIOPins(p, dirs)
	return append(pins, others...), errors.Join(err, othersErr)
}

// pin is a file that keeps a namespace alive.
type pin struct {
	entryName
	// NSType is "ipc" or "uts". It is empty for a network.
	NSType    string
	OwnScheme bool

	Gone bool
	File host.Entry
	// Namespace is none if nothing is mounted there any more.
	Namespace  host.Namespace
	Referenced bool
	// RefsErr says why the pins that sandboxes refer to are not all known.
	RefsErr   failure
	Processes []int
}

func (p pin) observe(_ context.Context, v *view) (evidence, error) {
	var err error
	if _, p.File, err = v.pass.kernel.ReadSmall(p.path(), -1); err != nil || p.File.Type != 0 {
		p.Gone = errors.Is(err, fs.ErrNotExist)
		return p, ignore(err, fs.ErrNotExist)
	}
	if err = p.findNamespace(v); err != nil {
		return nil, err
	}
	members, err := v.membersOf(p.NSType)
	if err != nil {
		return nil, err
	}
	// Asking about every sandbox is slow, and a container's process in the namespace settles it too.
	if p.Referenced = slices.ContainsFunc(members[p.Namespace], v.inKnownContainer); p.Referenced {
		return p, nil
	}
	refs, refsErr := v.pinRefs()
	if p.NSType != "" {
		refsErr = cmp.Or(refsErr, refs.othersErr)
	}
	if p.Referenced, p.RefsErr = refs.names[p.Base] || refs.namespaces[p.Namespace], failureOf(refsErr); p.Referenced {
		return p, nil
	}
	open, err := v.openFiles()
	if err != nil {
		return nil, err
	}
	p.Processes = sorted(slices.Concat(members[p.Namespace], open.ByName[p.Base], open.ByNetwork[p.Namespace]))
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
	if p.Namespace, err = v.pass.kernel.namespaceAt(p.path()); p.Namespace != 0 || err != nil {
		return err
	}
	mounts, err := v.mounts()
	if err != nil {
		return err
	}
	mount, err := mounts.Using(*p.Dir, p.Base)
	if mount != nil {
		p.Namespace, p.OwnScheme = mount.Network, p.OwnScheme && mount.Network != 0
	}
	return err
}

func (p pin) judge(o *owners) report.Finding {
	const unreferenced = "no sandbox refers to it"
	switch {
	case p.Gone:
		return uncounted
	case p.Referenced:
		return healthy
	case !p.OwnScheme || p.File.Type != 0 || p.File.Size > 0:
		return finding(report.Keep, reasonNotKubernetes, "this node's runtime does not make pins like it")
	case len(p.Processes) > 0:
		return finding(report.Keep, reasonInUse, "%s, but processes are in it or hold it open: %s", unreferenced, report.Some(p.Processes))
	case p.RefsErr != "":
		return unknown(reasonPinsUnknown, "the runtime cannot say which pins its sandboxes use", p.RefsErr)
	default:
		return o.exempt(finding(report.Garbage, reasonSandboxGone, "%s, and no process uses it", unreferenced), "", p.File.Changed)
	}
}

func (p pin) remove(ctx context.Context, v *view) error {
	return v.pass.kernel.removePin(ctx, p.path(), p.Namespace)
}

func (v *view) inKnownContainer(pid int) bool {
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
	forEach(v.pass.kernel.spawn, slices.Values(slices.Sorted(maps.Keys(v.sandboxes))), func(id string) {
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
