package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/portmap"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

// HostPortKind is the kind of portmap's rules. A finding's name is the id of their sandbox.
const HostPortKind = "host-port"

var hostPortKind = kind{name: HostPortKind, optIn: true, risky: true, needsAllSandboxes: true, releasesOthers: true, list: listHostPorts}

func listHostPorts(ctx context.Context, p *pass) ([]candidate, error) {
	mappings, err := p.kernel.hostPorts(ctx)
	if err != nil {
		return nil, &report.UnseenError{Source: HostPortKind, Err: err, Remedy: "run swab with all capabilities; no address is freed until it can read the rules"}
	}
	var names []string
	for _, m := range mappings {
		names = append(names, ownerOf(m))
	}
	var candidates []candidate
	for _, name := range sorted(names) {
		candidates = append(candidates, hostPort{owner: name, id: name})
	}
	return candidates, nil
}

// ownerOf is the id of the rules' container or, if they do not tell it, the name of their chain.
func ownerOf(m portmap.Mapping) string { return cmp.Or(m.ContainerID, m.Chain) }

// hostPort is all of portmap's rules for one container.
type hostPort struct {
	owner string
	// id is the container's, or empty if neither the rules nor the cache tell it.
	id string

	gone, lostNamespace bool
	mappings            []portmap.Mapping
	cached              cachedFile
	// onPodNetwork is set if the rules name a network that pods are on, or point into its addresses.
	onPodNetwork bool
	targets      []hostPortTarget
}

// hostPortTarget is an address that rules point to.
type hostPortTarget struct {
	address netip.Addr
	// usedIn is a network namespace that has the address. reused is set if that is another sandbox's.
	usedIn string
	reused bool
}

func (h hostPort) name() string { return h.owner }

func (h hostPort) observe(ctx context.Context, v *view) (evidence, error) {
	if s, known := v.sandboxes[h.id]; known && !v.doneWith(s) {
		return h, nil
	}
	if err := h.readRules(v); err != nil || h.gone {
		return h, err
	}
	if s, known := v.sandboxes[h.id]; known {
		status, err := v.pass.node.Runtime.Status(ctx, s.ID)
		if err == nil {
			h.lostNamespace, err = v.lostNamespace(status)
		}
		if !h.lostNamespace {
			return h, ignore(err, state.ErrNoSandbox)
		}
	}
	var addresses []netip.Addr
	for _, f := range h.forwards() {
		if address := f.To.Addr(); !slices.Contains(addresses, address) {
			target, err := v.observeTarget(address)
			if err != nil {
				return nil, err
			}
			addresses, h.targets = append(addresses, address), append(h.targets, target)
		}
	}
	h.onPodNetwork = onPodNetwork(h.mappings, addresses, v.pass.cni().Active, v.node.Spec.PodCIDRs)
	return h, nil
}

// readRules takes from the cache entry what a comment that was cut short does not say.
func (h *hostPort) readRules(v *view) error {
	rules, err := v.hostPorts()
	if err != nil {
		return err
	}
	h.mappings = slices.Clone(rules.byOwner[h.owner])
	if h.gone = len(h.mappings) == 0; h.gone {
		return nil
	}
	if h.cached, err = rules.cached(h.owner); err != nil {
		return err
	}
	for i := range h.mappings {
		if m := &h.mappings[i]; m.ContainerID == "" {
			m.Network, m.ContainerID = h.cached.Network, h.cached.ContainerID
		}
	}
	h.id = h.mappings[0].ContainerID
	return nil
}

func (h hostPort) forwards() (all []portmap.Forward) {
	for _, m := range h.mappings {
		all = append(all, m.Forwards...)
	}
	return all
}

func (v *view) observeTarget(address netip.Addr) (hostPortTarget, error) {
	addresses, err := v.addresses()
	target := hostPortTarget{address: address, usedIn: addresses[address]}
	if err != nil || target.usedIn == "" {
		return target, err
	}
	namespace, err := v.pass.kernel.namespaceAt(target.usedIn)
	own, ownErr := v.pass.kernel.networkNamespaceOf(os.Getpid())
	// Only a match counts, so a sandbox that could not be asked leaves the rules in place.
	refs, _ := v.pinRefs()
	target.reused = namespace != own && refs.namespaces[namespace]
	return target, errors.Join(err, ownErr)
}

func onPodNetwork(mappings []portmap.Mapping, addresses []netip.Addr, active cni.Config, podCIDRs []string) bool {
	subnets := slices.Clone(podCIDRs)
	for _, part := range active.Parts() {
		if slices.ContainsFunc(mappings, func(m portmap.Mapping) bool { return m.Network != "" && m.Network == part.Name }) {
			return true
		}
		for _, r := range append(slices.Concat(part.IPAM.Ranges...), part.IPAM.Range) {
			subnets = append(subnets, r.Subnet)
		}
	}
	return slices.ContainsFunc(subnets, func(subnet string) bool {
		prefix, err := netip.ParsePrefix(subnet)
		return err == nil && slices.ContainsFunc(addresses, prefix.Contains)
	})
}

var errCutShort = errors.New("their comment is cut short, and no CNI cache entry belongs to them")

func (h hostPort) judge(o *owners) report.Finding {
	s, known := o.sandboxes[h.id]
	what := "is left of the host ports"
	if forwards := h.forwards(); len(forwards) > 0 {
		what = "forwards " + report.Some(forwards)
	}
	var f report.Finding
	switch {
	case h.gone:
		return uncounted
	case known && (!o.doneWith(s) || !h.lostNamespace):
		return healthy
	case known:
		f = finding(report.Garbage, reasonSandboxStopped, "%s for a sandbox that has stopped for good and lost its network namespace", what)
	case h.id == "":
		return unknown(reasonUnreadable, what+", but the rules do not say for which container", errCutShort)
	case !isRuntimeID(h.id) || h.cached.found() && !h.cached.ByKubernetes():
		return finding(report.Keep, reasonNotKubernetes, "%s for a container that is no sandbox", what)
	case !h.cached.found() && !h.onPodNetwork && !slices.ContainsFunc(h.targets, func(t hostPortTarget) bool { return t.reused }):
		// Podman's ids look like a sandbox's.
		return finding(report.Keep, reasonNotKubernetes, "%s outside the pods' network, and no CNI cache entry shows that this was for a pod", what)
	default:
		f = finding(report.Garbage, reasonSandboxGone, "%s for a sandbox that the runtime does not know", what)
	}
	podUID := cmp.Or(s.PodUID, h.cached.PodUID())
	// A rule has no time of its own. Until there is a cache entry, a starting sandbox has the address, and that keeps the rule.
	f = o.exempt(h.judgeTargets(o, f), podUID, h.cached.changed)
	if podUID != "" {
		f.Pod = o.podName(podUID)
	}
	return f
}

// judgeTargets keeps rules whose address may still be their own container's.
func (h hostPort) judgeTargets(o *owners, f report.Finding) report.Finding {
	for _, t := range h.targets {
		switch pod := o.addressPerAPI[t.address]; {
		case t.reused:
			f.Message += fmt.Sprintf("; %s is now another sandbox's, which gets the traffic", t.address)
		case t.usedIn != "":
			return finding(report.Keep, reasonInUse, "%s, but the network namespace %s has the address", f.Message, t.usedIn)
		case pod != "":
			return finding(report.Keep, reasonStillReported, "%s, but pod %s has the address in its status", f.Message, pod)
		}
	}
	return f
}

// hostPortRemovals bounds memory: each removal reads the whole nat table, which kube-proxy can make tens of MiB.
var hostPortRemovals = semaphore.NewWeighted(2)

func (h hostPort) remove(ctx context.Context, v *view) error {
	if err := hostPortRemovals.Acquire(ctx, 1); err != nil {
		return err
	}
	defer hostPortRemovals.Release(1)
	var deleteErr error
	for _, m := range h.mappings {
		deleteErr = errors.Join(deleteErr, v.pass.node.DeleteHostPorts(ctx, v.pass.options.Dirs.Plugins, m))
	}
	now, err := v.pass.kernel.hostPorts(ctx)
	if err != nil {
		return err
	}
	var left []portmap.Backend
	var removed []portmap.Forward
	for _, m := range h.mappings {
		if slices.ContainsFunc(now, m.Same) {
			left = append(left, m.Backend)
		} else {
			removed = append(removed, m.Forwards...)
		}
	}
	err = v.pass.kernel.clearUDPFlows(ctx, removed)
	switch {
	case len(left) == 0:
		return err
	case deleteErr != nil:
		// Only as text: a file that DEL missed does not mean that the rules have gone.
		return errors.New(deleteErr.Error())
	case left[0] == portmap.NFTables:
		return errors.New("portmap's DEL left the rules in nftables; install a portmap that has the nftables backend, and nft")
	default:
		return fmt.Errorf("portmap's DEL left the rules in %s; make that the iptables on the runtime's PATH, or reboot the node", left[0])
	}
}
