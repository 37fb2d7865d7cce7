//go:build linux

package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/node"
)

// The parts of a NodeReport, which are brought up to date at different times.
const (
	sweepPart = iota
	repairPart
)

// publisher tells the cluster what the agent found: in the NodeReport, and in Events on the Node.
type publisher struct {
	api     *node.Node
	options Options

	mutex sync.Mutex
	parts [2]summary
	swept bool
	node  *corev1.Node
	// written is the last report that the API server took.
	written     v1alpha1.NodeReport
	saidCRDLack bool
}

func newPublisher(api *node.Node, options Options) *publisher {
	return &publisher{api: api, options: options}
}

// publish takes the Node as its caller read it, or nil.
func (p *publisher) publish(ctx context.Context, part int, s summary, node *corev1.Node) {
	ctx, cancel := context.WithTimeout(ctx, p.options.Node.CallLimit)
	defer cancel()
	p.mutex.Lock()
	defer p.mutex.Unlock()
	before := p.parts[part]
	p.parts[part], p.swept, p.node = s, p.swept || part == sweepPart, cmp.Or(node, p.node)
	// Before the first pass, a report with no findings would pass for a clean node's.
	if part == repairPart && (!p.swept && s.count == 0 || sameNews(merge([]summary{before}), merge([]summary{s}))) {
		return
	}
	if p.node == nil {
		var err error
		if p.node, err = p.api.Object(ctx); err != nil {
			return // The pass has just logged that it cannot see the Node.
		}
	}
	p.announce(ctx, before, s)
	p.writeReport(ctx)
}

// announce writes at most one Event for each kind of news, however many things it is about.
func (p *publisher) announce(ctx context.Context, before, now summary) {
	if len(now.removed) > 0 {
		p.event(ctx, p.node, corev1.EventTypeNormal, "Removed", "Removed "+byKind(now.removed))
	}
	if len(now.failed) > 0 && !maps.Equal(now.failed, before.failed) {
		p.event(ctx, p.node, corev1.EventTypeWarning, "RemovalFailed", "Could not remove "+byKind(now.failed)+". The first error: "+now.firstError)
	}
	if len(now.stuck) > 0 && !maps.Equal(now.stuck, before.stuck) {
		p.event(ctx, p.node, corev1.EventTypeWarning, "Stuck", "Stuck, and in need of a person: "+byKind(now.stuck)+". See the NodeReport.")
	}
}

func (p *publisher) event(ctx context.Context, node *corev1.Node, eventType, reason, message string) {
	if err := (kube.Recorder{Client: p.api.Core(), Part: "agent"}).Record(context.WithoutCancel(ctx), kube.NodeReference(node), eventType, reason, message); err != nil {
		p.options.Log.Warn("could not write an Event", "reason", reason, "error", err)
	}
}

func (p *publisher) writeReport(ctx context.Context) {
	now, o := time.Now(), p.options
	mode, _ := modeOn(p.node, o.Mode)
	r := v1alpha1.NodeReport{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "NodeReport"},
		ObjectMeta: metav1.ObjectMeta{
			Name: p.node.Name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: p.node.Name, UID: p.node.UID}},
		},
		Status: merge(p.parts[:]),
	}
	r.Status.Mode, r.Status.HeartbeatTime = string(mode), metav1.NewTime(now)
	// The heartbeat is written by the first pass after it is due, which may itself be late and slow.
	r.Status.StaleAfter = metav1.NewTime(now.Add(o.Heartbeat + 2*o.Interval + o.Timeout + o.StartupDelay))
	if sameNews(r.Status, p.written.Status) && equality.Semantic.DeepEqual(r.ObjectMeta, p.written.ObjectMeta) &&
		now.Sub(p.written.Status.HeartbeatTime.Time) < o.Heartbeat {
		return
	}
	body, err := json.Marshal(r)
	if err == nil {
		err = p.api.Core().RESTClient().Patch(types.ApplyPatchType).AbsPath("/apis", r.APIVersion, "nodereports", r.Name).
			Param("fieldManager", "swab").Param("force", "true").SetHeader("Accept", "application/json").Body(body).Do(ctx).Error()
	}
	switch {
	case err == nil:
		p.written, p.saidCRDLack = r, false
	case !apierrors.IsNotFound(err):
		o.Log.Warn("could not write the NodeReport", "error", err)
	case !p.saidCRDLack:
		p.saidCRDLack = true
		o.Log.Warn("the NodeReport CRD is not installed, so findings are only in the log, the metrics and Events")
	}
}

// sameNews overlooks the times, and the healthy counts, which change with every pod.
func sameNews(a, b v1alpha1.NodeReportStatus) bool {
	news := func(status v1alpha1.NodeReportStatus) v1alpha1.NodeReportStatus {
		status.HeartbeatTime, status.StaleAfter, status.Totals = metav1.Time{}, metav1.Time{}, slices.Clone(status.Totals)
		for i := range status.Totals {
			status.Totals[i].Healthy = 0
		}
		return status
	}
	return equality.Semantic.DeepEqual(news(a), news(b))
}
