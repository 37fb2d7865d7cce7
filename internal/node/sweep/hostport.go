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
		candidates = append(candidates, hostPort{Owner: name, ID: name})
	}
	return candidates, nil
}

// ownerOf is the id of the rules' container or, if they do not tell it, the name of their chain.
func ownerOf(m portmap.Mapping) string { return cmp.Or(m.ContainerID, m.Chain) }

// hostPort is all of portmap's rules for one container.
type hostPort struct {
	Owner string
	// ID is the container's, or empty if neither the rules nor the cache tell it.
	ID string

	Gone, LostNamespace bool
	Mappings            []portmap.Mapping
	Cached              cachedFile
	// OnPodNetwork is set if the rules name a network that pods are on, or point into its addresses.
	OnPodNetwork bool
	Targets      []hostPortTarget
}

// hostPortTarget is an address that rules point to.
type hostPortTarget struct {
	Address netip.Addr
	// UsedIn is a network namespace that has the address. Reused is set if that is another sandbox's.
	UsedIn string
	Reused bool
}

func (h hostPort) name() string { return h.Owner }

func (h hostPort) observe(ctx context.Context, v *view) (evidence, error) {
	if s, known := v.sandboxes[h.ID]; known && !v.doneWith(s) {
		return h, nil
	}
	if err := h.readRules(v); err != nil || h.Gone {
		return h, err
	}
	if s, known := v.sandboxes[h.ID]; known {
		status, err := v.pass.node.Runtime.Status(ctx, s.ID)
		if err == nil {
			h.LostNamespace, err = v.lostNamespace(status)
		}
		if !h.LostNamespace {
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
			addresses, h.Targets = append(addresses, address), append(h.Targets, target)
		}
	}
	h.OnPodNetwork = onPodNetwork(h.Mappings, addresses, v.pass.cni().Active, v.node.Spec.PodCIDRs)
	return h, nil
}

// readRules takes from the cache entry what a comment that was cut short does not say.
func (h *hostPort) readRules(v *view) error {
	rules, err := v.hostPorts()
	if err != nil {
		return err
	}
	h.Mappings = slices.Clone(rules.byOwner[h.Owner])
	if h.Gone = len(h.Mappings) == 0; h.Gone {
		return nil
	}
	if h.Cached, err = rules.cached(h.Owner); err != nil {
		return err
	}
	for i := range h.Mappings {
		if m := &h.Mappings[i]; m.ContainerID == "" {
			m.Network, m.ContainerID = h.Cached.Network, h.Cached.ContainerID
		}
	}
	h.ID = h.Mappings[0].ContainerID
	return nil
}

func (h hostPort) forwards() (all []portmap.Forward) {
	for _, m := range h.Mappings {
		all = append(all, m.Forwards...)
	}
	return all
}

func (v *view) observeTarget(address netip.Addr) (hostPortTarget, error) {
	addresses, err := v.addresses()
	target := hostPortTarget{Address: address, UsedIn: addresses[address]}
	if err != nil || target.UsedIn == "" {
		return target, err
	}
	namespace, err := v.pass.kernel.namespaceAt(target.UsedIn)
	own, ownErr := v.pass.kernel.networkNamespaceOf(os.Getpid())
	// Only a match counts, so a sandbox that could not be asked leaves the rules in place.
	refs, _ := v.pinRefs()
	target.Reused = namespace != own && refs.namespaces[namespace]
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
	s, known := o.sandboxes[h.ID]
	what := "is left of the host ports"
	if forwards := h.forwards(); len(forwards) > 0 {
		what = "forwards " + report.Some(forwards)
	}
	var f report.Finding
	switch {
	case h.Gone:
		return uncounted
	case known && (!o.doneWith(s) || !h.LostNamespace):
		return healthy
	case known:
		f = finding(report.Garbage, reasonSandboxStopped, "%s for a sandbox that has stopped for good and lost its network namespace", what)
	case h.ID == "":
		return unknown(reasonUnreadable, what+", but the rules do not say for which container", errCutShort)
	case !isRuntimeID(h.ID) || h.Cached.found() && !h.Cached.ByKubernetes():
		return finding(report.Keep, reasonNotKubernetes, "%s for a container that is no sandbox", what)
	case !h.Cached.found() && !h.OnPodNetwork && !slices.ContainsFunc(h.Targets, func(t hostPortTarget) bool { return t.Reused }):
		// Podman's ids look like a sandbox's.
		return finding(report.Keep, reasonNotKubernetes, "%s outside the pods' network, and no CNI cache entry shows that this was for a pod", what)
	default:
		f = finding(report.Garbage, reasonSandboxGone, "%s for a sandbox that the runtime does not know", what)
	}
	podUID := cmp.Or(s.PodUID, h.Cached.PodUID())
	// A rule has no time of its own. Until there is a cache entry, a starting sandbox has the address, and that keeps the rule.
	f = o.exempt(h.judgeTargets(o, f), podUID, h.Cached.Changed)
	if podUID != "" {
		f.Pod = o.podName(podUID)
	}
	return f
}

// judgeTargets keeps rules whose address may still be their own container's.
func (h hostPort) judgeTargets(o *owners, f report.Finding) report.Finding {
	for _, t := range h.Targets {
		switch pod := o.addressPerAPI[t.Address]; {
		case t.Reused:
			f.Message += fmt.Sprintf("; %s is now another sandbox's, which gets the traffic", t.Address)
		case t.UsedIn != "":
			return finding(report.Keep, reasonInUse, "%s, but the network namespace %s has the address", f.Message, t.UsedIn)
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
	for _, m := range h.Mappings {
		deleteErr = errors.Join(deleteErr, v.pass.node.DeleteHostPorts(ctx, v.pass.options.Dirs.Plugins, m))
	}
	now, err := v.pass.kernel.hostPorts(ctx)
	if err != nil {
		return err
	}
	var left []portmap.Backend
	var removed []portmap.Forward
	for _, m := range h.Mappings {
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
