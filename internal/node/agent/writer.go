package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/api/v1alpha1"
)

// What is logged, once, about the CRD.
const (
	crdMissing  = "the NodeReport CRD is not installed, so findings are only in the log, the metrics and Events"
	crdOutdated = "the NodeReport CRD is older than this agent, so the report lacks its newer fields; upgrade the chart, or run kubectl apply -f deploy/crds"
)

// reportWriter stores the NodeReport, and keeps its running total of removals.
type reportWriter struct {
	client    rest.Interface
	log       *slog.Logger
	heartbeat time.Duration

	removals v1alpha1.Removals
	// resumed is set once removals includes what earlier agents counted.
	resumed bool
	// written is the last report that the API server took.
	written    v1alpha1.NodeReport
	crdWarning string
}

func (w *reportWriter) countRemovals(totals []v1alpha1.Total, now time.Time) {
	for _, t := range totals {
		if t.Removed > 0 {
			w.removals.Total += int64(t.Removed)
			w.removals.Bytes += t.RemovedBytes
			w.removals.LastTime = &metav1.Time{Time: now}
		}
	}
}

// write does nothing if the report has not changed and no heartbeat is due.
func (w *reportWriter) write(ctx context.Context, r v1alpha1.NodeReport) {
	if err := w.resume(ctx, r); err != nil {
		w.log.Warn("could not write the NodeReport", "error", err)
		return
	}
	r.Status.Removals = w.removals.DeepCopy()
	if sameContent(r.Status, w.written.Status) && equality.Semantic.DeepEqual(r.ObjectMeta, w.written.ObjectMeta) &&
		r.Status.HeartbeatTime.Sub(w.written.Status.HeartbeatTime.Time) < w.heartbeat {
		return
	}
	warning, err := "", w.apply(ctx, r)
	// An apply is refused as a whole if it has one unknown field. The answer is a 500 that only its text tells from any other.
	if err != nil && strings.Contains(err.Error(), "field not declared in schema") {
		warning, err = crdOutdated, w.apply(ctx, forFirstCRD(r))
	}
	switch {
	case err == nil:
		w.written = r
	case apierrors.IsNotFound(err):
		warning = crdMissing
	default:
		w.log.Warn("could not write the NodeReport", "error", err)
		return
	}
	if warning != "" && warning != w.crdWarning {
		w.log.Warn(warning)
	}
	w.crdWarning = warning
}

// resume adds the running total of the stored report to this agent's, once. The agent has no right to get its report,
// so it sends an empty patch, which changes nothing and is answered with the object.
func (w *reportWriter) resume(ctx context.Context, r v1alpha1.NodeReport) error {
	if w.resumed {
		return nil
	}
	var stored v1alpha1.NodeReport
	result := w.patch(ctx, w.client.Patch(types.MergePatchType), r.Name, []byte("{}"))
	err := result.Error()
	if err == nil {
		body, _ := result.Raw() // Its error is the one just checked.
		err = json.Unmarshal(body, &stored)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("reading its total of removals: %w", err)
	}
	w.resumed = true
	// A report can outlive its Node for a while, and the next Node of that name is another machine.
	sameNode := slices.ContainsFunc(stored.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == r.OwnerReferences[0].UID })
	if earlier := stored.Status.Removals; earlier != nil && sameNode {
		w.removals = v1alpha1.Removals{
			Total: earlier.Total + w.removals.Total, Bytes: earlier.Bytes + w.removals.Bytes,
			Since: earlier.Since, LastTime: cmp.Or(w.removals.LastTime, earlier.LastTime),
		}
	}
	return nil
}

func (w *reportWriter) apply(ctx context.Context, r v1alpha1.NodeReport) error {
	body, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return w.patch(ctx, w.client.Patch(types.ApplyPatchType).Param("force", "true"), r.Name, body).Error()
}

func (*reportWriter) patch(ctx context.Context, request *rest.Request, name string, body []byte) rest.Result {
	return request.AbsPath("/apis", v1alpha1.GroupVersion.String(), "nodereports", name).
		Param("fieldManager", "swab").SetHeader("Accept", "application/json").Body(body).Do(ctx)
}

// forFirstCRD keeps the fields that every release of the CRD has.
func forFirstCRD(r v1alpha1.NodeReport) v1alpha1.NodeReport {
	s := r.Status
	r.Status = v1alpha1.NodeReportStatus{
		Mode: s.Mode, HeartbeatTime: s.HeartbeatTime, StaleAfter: s.StaleAfter, Garbage: s.Garbage, Stuck: s.Stuck, Unknown: s.Unknown,
		Removed: s.Removed, Totals: s.Totals, Findings: s.Findings, Omitted: s.Omitted, Unseen: s.Unseen,
	}
	return r
}

// sameContent overlooks the times, and the healthy counts, which change with every pod.
func sameContent(a, b v1alpha1.NodeReportStatus) bool {
	content := func(status v1alpha1.NodeReportStatus) v1alpha1.NodeReportStatus {
		status.HeartbeatTime, status.StaleAfter, status.Totals = metav1.Time{}, metav1.Time{}, slices.Clone(status.Totals)
		for i := range status.Totals {
			status.Totals[i].Healthy = 0
		}
		return status
	}
	return equality.Semantic.DeepEqual(content(a), content(b))
}
