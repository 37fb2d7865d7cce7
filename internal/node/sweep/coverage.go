package sweep

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

// listedPaths is where each kind was looked for. A listing that was given up on may still add to it.
type listedPaths struct {
	mutex  sync.Mutex
	byKind map[string][]string
}

// lookedIn records where a kind's list has looked.
func (p *pass) lookedIn(kind string, paths ...string) {
	p.listed.mutex.Lock()
	defer p.listed.mutex.Unlock()
	if p.listed.byKind == nil {
		p.listed.byKind = map[string][]string{}
	}
	p.listed.byKind[kind] = append(p.listed.byKind[kind], paths...)
}

// detected describes the node, and says of every kind whether and where it was looked for.
func (p *pass) detected(node *corev1.Node, examined []*results) *report.Detected {
	n := p.node
	d := &report.Detected{
		Distribution: state.Distribution(node, n.Kubelet), Runtime: strings.TrimSpace(n.RuntimeName + " " + n.RuntimeVersion), Socket: n.RuntimeSocket,
		CgroupDriver: cmp.Or(p.cgroupDriver(), n.Kubelet.CgroupDriver, "unknown"), MinAge: p.options.minAge(n.Kubelet).String(),
	}
	p.listed.mutex.Lock()
	defer p.listed.mutex.Unlock()
	for _, k := range kinds {
		paths, hasPaths := p.listed.byKind[k.name]
		c := report.Coverage{Kind: k.name}
		switch {
		case !slices.Contains(p.options.Kinds, k.name):
			c.Note = "left out by --only or --skip"
		case !slices.ContainsFunc(examined, func(r *results) bool { return r.kind.name == k.name && r.listErr == nil }):
			c.Note = "it could not be read, or only in part"
		case needsCNIState(k) && slices.ContainsFunc(p.unseen, func(u report.Unseen) bool { return u.Source == cniStateSource }):
			c.Note = "the CNI's files were not found"
		case hasPaths && len(paths) == 0:
			c.Note = "it does not apply: this node has none of its directories"
		default:
			c.Examined = true
		}
		for _, path := range paths {
			plain := n.RuntimeRoot.Plain(path)
			if c.Paths = append(c.Paths, plain); plain != path {
				c.Note = cmp.Or(c.Note, "in the runtime's mount namespace")
			}
		}
		d.Kinds = append(d.Kinds, c)
	}
	return d
}

// cgroupDriver goes by the cgroups that the pass has seen, since the runtime may overrule the kubelet's configuration.
func (p *pass) cgroupDriver() string {
	p.listed.mutex.Lock()
	defer p.listed.mutex.Unlock()
	var drivers []string
	for _, root := range p.listed.byKind["cgroup"] {
		if strings.HasSuffix(root, ".slice") {
			drivers = append(drivers, "systemd")
		} else {
			drivers = append(drivers, "cgroupfs")
		}
	}
	return strings.Join(sorted(drivers), " and ")
}

const cniStateSource = "CNI state"

func needsCNIState(k kind) bool { return k.name == ipamKind.name || k.name == cniCacheKind.name }

// checkCNIVisible finds out whether the CNI's files are somewhere else. Every runtime caches the network of each sandbox,
// so if no running pod has an entry, an empty directory proves nothing about leaks.
func (p *pass) checkCNIVisible(ctx context.Context, v *view, examined []*results) error {
	if !slices.ContainsFunc(examined, func(r *results) bool { return needsCNIState(r.kind) }) {
		return nil
	}
	live := v.sandboxesWithAddresses()
	if len(live) == 0 {
		return nil
	}
	_, err := host.Bounded(ctx, host.Call{Group: "list", Name: "CNI state"}, p.options.CallLimit, func(ctx context.Context) (struct{}, error) {
		for _, id := range live {
			if paths, _ := v.cachePaths(id); len(paths) > 0 {
				return struct{}{}, nil
			}
		}
		// A sandbox that has stopped since has rightly lost its entry.
		for _, id := range live {
			if status, err := p.node.Runtime.Status(ctx, id); status.Ready || ignore(err, state.ErrNoSandbox) != nil {
				where := cmp.Or(strings.Join(p.cni().CacheDirs, ", "), "any usual directory")
				return struct{}{}, fmt.Errorf("running pods have addresses, but none has a cache entry in %s, so leaked addresses and entries may be out of sight", where)
			}
		}
		return struct{}{}, nil
	})
	if err != nil {
		return &report.UnseenError{Source: cniStateSource, Err: err, Remedy: "give the runtime's directories with --cni-cache-dir and --ipam-dir"}
	}
	return nil
}

func (o *owners) sandboxesWithAddresses() (ids []string) {
	for uid, s := range o.newestSandbox {
		if pod := o.pods[uid]; s.Ready && pod != nil && !pod.Spec.HostNetwork && pod.Status.PodIP != "" {
			ids = append(ids, s.ID)
		}
	}
	return sorted(ids)
}
