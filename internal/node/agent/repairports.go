package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/node/cnirepair"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/portmap"
	"github.com/swab-gc/swab/internal/node/sweep"
	"github.com/swab-gc/swab/internal/report"
)

// evictedDir has a file for each sandbox whose pod CNI repair has removed, with the pod's UID in it.
// Like the rules, it outlives the agent but not a reboot.
const evictedDir = "/run/swab-cni-repair-ports"

// portCleaner removes the host port rules of the pods that CNI repair replaces. The runtime tears those down with
// its new configuration, which misses the old rules, and the replacement would get no traffic on its port.
type portCleaner struct {
	*agent
	// pods reads the cache of the node's pods.
	pods    func() []corev1.Pod
	evicted backoff.Wakeup
}

// connect opens the node for CNI repair.
func (c *portCleaner) connect(ctx context.Context) (cnirepair.Node, error) {
	n, err := node.Open(ctx, c.Node)
	return notingNode{n, c}, err
}

// notingNode notes the sandboxes of the pods that are removed through it.
type notingNode struct {
	*node.Node
	cleaner *portCleaner
}

// RemovePod writes the notes first, in case the agent dies right after.
func (n notingNode) RemovePod(ctx context.Context, pod *corev1.Pod, ignoreBudget bool) eviction.Result {
	sandboxes, err := n.Sandboxes(ctx)
	var notes []string
	for _, s := range sandboxes {
		if s.PodUID == string(pod.UID) {
			note := filepath.Join(evictedDir, filepath.Base(s.ID))
			notes, err = append(notes, note), errors.Join(err, os.MkdirAll(evictedDir, 0o700), os.WriteFile(note, []byte(pod.UID), 0o600))
		}
	}
	if err != nil {
		n.cleaner.Log.Warn("CNI repair may leave a pod's host port rules behind", "pod", pod.Namespace+"/"+pod.Name, "error", err)
	}
	result := n.Node.RemovePod(ctx, pod, ignoreBudget)
	if !result.Done() && result.Outcome != eviction.Failed {
		for _, note := range notes {
			_ = os.Remove(note) // One that stays does no harm: only garbage is removed.
		}
	}
	n.cleaner.evicted.Wake()
	return result
}

// run works until the context ends. It idles while no noted sandbox has rules.
func (c *portCleaner) run(ctx context.Context) {
	const poll = time.Second
	for delays := backoff.New(poll, c.Interval); ; {
		var again <-chan time.Time
		switch gone, waiting, err := c.sandboxesWithRules(ctx); {
		case err != nil:
			c.Log.Warn("CNI repair cannot look for host port rules", "error", err)
			again = time.After(delays.Step())
		case len(gone) > 0 && !c.clear(ctx, gone):
			again = time.After(delays.Step())
		case len(gone) > 0 || waiting:
			delays, again = backoff.New(poll, c.Interval), time.After(poll)
		}
		select {
		case <-ctx.Done():
			return
		case <-c.evicted:
			delays = backoff.New(poll, c.Interval)
		case <-again:
		}
	}
}

// sandboxesWithRules gives the noted sandboxes whose pod is gone, and says whether others are waiting for that.
// It drops the notes of those that have no rules.
func (c *portCleaner) sandboxesWithRules(ctx context.Context) (gone []string, waiting bool, err error) {
	ids, err := host.ReadNames(evictedDir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(ids) == 0 {
		return nil, false, nil
	}
	mappings, readErr := portmap.Read(ctx)
	if err := errors.Join(err, readErr); err != nil {
		return nil, false, err
	}
	for _, id := range ids {
		note := filepath.Join(evictedDir, id)
		uid, _ := os.ReadFile(note) // It only saves asking too early.
		switch {
		case !slices.ContainsFunc(mappings, func(m portmap.Mapping) bool { return m.ContainerID == id }):
			_ = os.Remove(note)
		case slices.ContainsFunc(c.pods(), func(pod corev1.Pod) bool { return string(pod.UID) == string(uid) }):
			waiting = true
		default:
			gone = append(gone, id)
		}
	}
	return gone, waiting, nil
}

// clear is a sweep of these sandboxes' rules alone, and reports whether it removed them all. It needs no
// minimum age and no second pass, because repair has seen each of them run.
func (c *portCleaner) clear(ctx context.Context, ids []string) bool {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	n, err := node.Open(ctx, c.Node)
	if err != nil {
		c.logUnseen("CNI repair cannot remove host port rules", report.NothingSeen("node", err))
		return false
	}
	defer n.Close()
	options := c.Sweep
	options.Kinds, options.MinAge, options.MinAgeIsDefault = []string{sweep.HostPortKind}, 0, false
	options.Removable, _ = sweep.NewRemovable(nil, options.Kinds) // Only the first can be wrong.
	options.Policy = onlySandboxes{ids, c.policy.mayRepair}
	r, removed := n.Sweep(ctx, options), 0
	c.logUnseen("CNI repair cannot remove host port rules", r)
	c.publisher.countRemovals(summarize(r))
	for f := range r.All() {
		if c.logAction(f); f.Result == report.Removed {
			removed++
		}
	}
	return removed == len(ids)
}

// countRemovals adds to the total that the next NodeReport gives.
func (p *publisher) countRemovals(s summary) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.writer.countRemovals(s.totals, time.Now())
}

type onlySandboxes struct {
	ids    []string
	allows func(*corev1.Node) bool
}

func (p onlySandboxes) Allows(node *corev1.Node) bool { return p.allows(node) }

func (p onlySandboxes) Confirmed(f report.Finding) bool { return slices.Contains(p.ids, f.Name) }
