package podgc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// podTimeout leaves room for an admission webhook, which may take 30 s.
const podTimeout = 45 * time.Second

// What can become of a pod, besides report.Gone and report.Failed. These are labels of a metric.
const (
	deleted report.Result = "deleted"
	// markedFailed was already deleted. Its finalizers may be waiting for it to finish, as a Job's does.
	markedFailed report.Result = "marked-failed"
	// spared was no longer garbage when it was read live.
	spared report.Result = "spared"
	dryRun report.Result = "dry-run"
)

var messages = map[report.Result]struct {
	level slog.Level
	text  string
}{
	deleted:       {slog.LevelInfo, "deleted pod"},
	markedFailed:  {slog.LevelInfo, "marked pod as failed; finalizers hold it"},
	report.Gone:   {slog.LevelDebug, "pod was already gone"},
	spared:        {slog.LevelInfo, "spared pod on a second look"},
	dryRun:        {slog.LevelInfo, "would delete pod"},
	report.Failed: {slog.LevelWarn, "could not delete pod"},
}

func (c *Collector) collect(ctx context.Context, cached *caches, g garbage) report.Result {
	limited, cancel := context.WithTimeout(ctx, podTimeout)
	defer cancel()
	outcome, err := c.remove(limited, cached, g)
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return ""
	}
	log := c.Log.With("pod", g.namespace+"/"+g.name, "uid", string(g.uid), "node", g.node, "reason", string(g.reason))
	if err != nil {
		log = log.With("error", err)
	}
	log.Log(ctx, messages[outcome].level, messages[outcome].text)
	c.metrics.pods.WithLabelValues(string(g.reason), string(outcome)).Inc()
	return outcome
}

// remove reads the pod, and only then what it depends on, and acts if the reason still holds.
func (c *Collector) remove(ctx context.Context, cached *caches, g garbage) (report.Result, error) {
	live, err := c.client.CoreV1().Pods(g.namespace).Get(ctx, g.name, metav1.GetOptions{})
	switch {
	case object.Absent(err, g.name) || err == nil && live.UID != g.uid:
		return report.Gone, nil
	case err != nil:
		return report.Failed, fmt.Errorf("reading it: %w", err)
	}
	s, err := c.liveState(ctx, cached, new(summarizePod(live)), g.reason)
	switch {
	case err != nil:
		return report.Failed, err
	case !c.Selector.Matches(labels.Set(live.Labels)) || !c.confirms(g.reason, s, time.Now()):
		return spared, nil
	case c.DryRun:
		return dryRun, nil
	}

	if !s.finished() {
		switch err := c.markFailed(ctx, live, g.reason); {
		case object.Absent(err, g.name):
			return report.Gone, nil
		case apierrors.IsConflict(err):
			return spared, nil
		case err != nil:
			return report.Failed, fmt.Errorf("marking it as failed: %w", err)
		case s.held:
			return markedFailed, nil
		}
	}
	switch reply := kube.NewEvictor(c.client.CoreV1().RESTClient()).Delete(ctx, live, kube.EvictOptions{GracePeriodSeconds: new(int64(0))}); {
	case reply.Outcome == eviction.Accepted:
		return deleted, nil
	case reply.Done():
		return report.Gone, nil
	default:
		return report.Failed, reply.Err
	}
}

func (c *Collector) liveState(ctx context.Context, cached *caches, p *pod, reason report.Reason) (podState, error) {
	s := podState{pod: p}
	if p.node != "" {
		switch n, err := c.client.CoreV1().Nodes().Get(ctx, p.node, metav1.GetOptions{}); {
		case object.Absent(err, p.node):
			s.onNode.gone = cached.missingNodes.expired(p.node, time.Now())
		case err != nil:
			return s, fmt.Errorf("reading its node: %w", err)
		default:
			s.onNode = summarizeNode(n)
			cached.missingNodes.forget(func(name string) bool { return name == p.node })
		}
	}
	if p.jobUID != "" && (reason == SucceededLongAgo || reason == FailedLongAgo) {
		switch j, err := c.client.BatchV1().Jobs(p.namespace).Get(ctx, p.jobName, metav1.GetOptions{}); {
		case err == nil:
			s.jobActive = summarizeJob(j).stillNeeds(p)
		case !object.Absent(err, p.jobName):
			return s, fmt.Errorf("reading its Job: %w", err)
		}
	}
	return s, nil
}

// markFailed gives a pod the end that its kubelet never will. Jobs count on it, and their failure policies on the condition.
func (c *Collector) markFailed(ctx context.Context, live *corev1.Pod, reason report.Reason) error {
	var patch struct {
		// The resource version also rules out a namesake.
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   corev1.PodStatus  `json:"status"`
	}
	patch.Metadata.ResourceVersion, patch.Status.Phase = live.ResourceVersion, corev1.PodFailed
	if reason == NodeGone {
		patch.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now(),
			Reason: "DeletionByPodGC", Message: "swab: node " + live.Spec.NodeName + " is gone",
		}}
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = c.client.CoreV1().Pods(live.Namespace).Patch(ctx, live.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, "status")
	return err
}
