package agent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/version"
)

// The parts of a NodeReport, which are brought up to date at different times.
const (
	sweepPart = iota
	repairPart
)

// publisher tells the cluster what the agent found: in the NodeReport, and in Events on the Node.
type publisher struct {
	client   corev1client.CoreV1Interface
	readNode func(context.Context) (*corev1.Node, error)
	options  Options

	mutex  sync.Mutex
	parts  [2]summary
	node   *corev1.Node
	writer reportWriter
}

func newPublisher(client corev1client.CoreV1Interface, readNode func(context.Context) (*corev1.Node, error), options Options) *publisher {
	p := &publisher{client: client, readNode: readNode, options: options, writer: reportWriter{
		client: client.RESTClient(), log: options.Log, heartbeat: options.Heartbeat, removals: v1alpha1.Removals{Since: metav1.Now()},
	}}
	// CNI repair can have something to say before the first pass. That report must not look like a clean node's.
	p.parts[sweepPart].unseen = []v1alpha1.Unseen{{Source: "sweep", Error: "the agent has not finished its first pass", Remedy: "wait for --startup-delay to pass"}}
	return p
}

// publish takes the Node as its caller read it, or nil.
func (p *publisher) publish(ctx context.Context, part int, s summary, node *corev1.Node) {
	ctx, cancel := context.WithTimeout(ctx, p.options.Node.CallLimit)
	defer cancel()
	p.mutex.Lock()
	defer p.mutex.Unlock()
	before := p.parts[part]
	// What was announced before a pass that could judge nothing is no news after it.
	if len(s.totals) == 0 && len(s.unseen) > 0 {
		s.failed, s.stuck = before.failed, before.stuck
	}
	p.parts[part], p.node = s, cmp.Or(node, p.node)
	p.writer.countRemovals(s.totals, time.Now())
	if part == repairPart && !p.worthAWrite(before, s) {
		return
	}
	if p.node == nil {
		node, err := p.readNode(ctx)
		if err != nil {
			return // The pass has just logged that it cannot see the Node.
		}
		p.node = node
	}
	p.announce(ctx, before, s)
	p.writer.write(ctx, p.report(time.Now()))
}

// worthAWrite reports whether an outcome of CNI repair should be written without waiting for a pass. One that only
// says that all is well does not replace the report that an earlier agent left.
func (p *publisher) worthAWrite(before, now summary) bool {
	if p.writer.written.Name == "" && now.count == 0 && now.waiting == "" {
		return false
	}
	return !sameContent(merge(before), merge(now))
}

// report has everything but the running total, which the writer adds.
func (p *publisher) report(now time.Time) v1alpha1.NodeReport {
	o, status := p.options, merge(p.parts[:]...)
	mode, _ := modeOn(p.node, o.Mode)
	status.Mode, status.Paused = string(mode), object.OptedOut(p.node)
	status.AgentVersion, status.Interval = version.Get().Version, o.Interval.String()
	// The heartbeat is written by the first pass after it is due, which may itself be late and slow.
	status.HeartbeatTime, status.StaleAfter = metav1.NewTime(now), metav1.NewTime(now.Add(o.Heartbeat+o.passAllowance()))
	return v1alpha1.NodeReport{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "NodeReport"},
		ObjectMeta: metav1.ObjectMeta{
			Name: p.node.Name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: p.node.Name, UID: p.node.UID}},
		},
		Status: status,
	}
}

// announce writes at most one Event for each reason, however many things it is about.
func (p *publisher) announce(ctx context.Context, before, now summary) {
	if len(now.removed) > 0 {
		p.event(ctx, p.node, corev1.EventTypeNormal, "Removed", "Removed "+byKind(now.removed))
	}
	if len(now.failed) > 0 && !maps.Equal(now.failed, before.failed) {
		p.event(ctx, p.node, corev1.EventTypeWarning, "RemovalFailed", "Could not remove "+byKind(now.failed)+". The first error: "+now.firstError)
	}
	if len(now.stuck) > 0 && !maps.Equal(now.stuck, before.stuck) {
		p.event(ctx, p.node, corev1.EventTypeWarning, "Stuck", "These are stuck, and swab cannot remove them: "+byKind(now.stuck)+". See the NodeReport.")
	}
}

func (p *publisher) event(ctx context.Context, node *corev1.Node, eventType, reason, message string) {
	if err := (kube.Recorder{Client: p.client, Part: "agent"}).Record(context.WithoutCancel(ctx), kube.NodeReference(node), eventType, reason, message); err != nil {
		p.options.Log.Warn("could not write an Event", "reason", reason, "error", err)
	}
}

func byKind(counts map[string]int) string {
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[kind], " ", kind))
	}
	return strings.Join(parts, ", ")
}
