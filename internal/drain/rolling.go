package drain

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/kube/object"
)

// Maintenance is what a rolling drain does to each node while it is empty.
type Maintenance struct {
	// Command tells one rolling drain from another, so that only the same one carries on where it stopped.
	Command string
	Run     func(ctx context.Context, node string) error
	// Timeout bounds all the work on one node. With 0, nothing does.
	Timeout time.Duration
	// Say is told what is being done to a node.
	Say func(node, text string)
}

type rolling struct {
	Drainer
	Maintenance
	id     string
	result plan.Result
}

// Roll takes the nodes in turn: it drains one, runs the command, waits until the node is Ready, undrains it, and waits
// until its pods have been replaced. It stops at the first failure. The nodes record how far it has got.
func (d Drainer) Roll(ctx context.Context, m Maintenance, nodes ...string) plan.Result {
	d.Rolling = true
	r := &rolling{Drainer: d.in(plan.Attended), Maintenance: m, id: fmt.Sprintf("%.8x", sha256.Sum256([]byte(m.Command)))}
	stages, remaining := make([]plan.Stage, len(nodes)), []string(nil)
	// A node that cannot be read is left to the plan, which says why.
	inParallel(len(nodes), func(i int) {
		if node, err := r.readNode(ctx, nodes[i]); err == nil {
			stages[i], _ = plan.StageOf(node, r.id, time.Now())
		}
	})
	for i, name := range nodes {
		if stages[i] != plan.Done {
			remaining = append(remaining, name)
		}
	}
	forecast, ok := r.check(ctx, remaining)
	if !ok {
		return withCause(ctx, forecast)
	}
	// Each node is planned again at its turn, but what that warns of must not stop a run half way.
	r.result.Warnings, r.Strict, r.OnPlan = forecast.Warnings, false, nil
	for _, name := range nodes {
		if r.result.Nodes = append(r.result.Nodes, name); !r.roll(ctx, name) {
			return r.result
		}
	}
	// The next run of the same command is new work.
	for i, err := range r.changeNodes(ctx, nodes, func(node *corev1.Node) { plan.SetStage(node, r.id, plan.NotBegun, time.Now()) }) {
		if err != nil && !object.Absent(err, nodes[i]) {
			r.result.Unseen = append(r.result.Unseen, plan.UnseenNode(nodes[i], fmt.Errorf("removing the record of the rolling drain: %w", err)))
		}
	}
	return r.result
}

// roll does one node, and reports whether to go on.
func (r *rolling) roll(ctx context.Context, name string) bool {
	if r.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.Timeout, plan.TimeoutError{Flag: "--timeout", Length: r.Timeout})
		defer cancel()
	}
	node, err := r.readNode(ctx, name)
	if err != nil {
		return r.settle(ctx, name, err)
	}
	stage, at := plan.StageOf(node, r.id, time.Now())
	if stage == plan.Done {
		r.result.Items = append(r.result.Items, plan.DoneItem(name, "was skipped, because the same command finished it at "+at.Format(time.RFC3339)))
		r.Say(name, r.result.Items[len(r.result.Items)-1].Message)
		return true
	}
	var drained plan.Result
	if stage == plan.NotBegun {
		drained = r.Drainer.Run(ctx, name)
		r.result.Items, r.result.Unseen = append(r.result.Items, drained.Items...), drained.Unseen
		if r.result.Stopped = drained.Stopped; !drained.Drained() {
			r.result.Tainted, r.result.Excluded = drained.Tainted, drained.Excluded
			return false
		}
		if slices.Contains(drained.Items, plan.GoneItem(name)) {
			return true
		}
		err = r.execute(ctx, name)
	}
	if err == nil {
		err = r.putBack(ctx, node)
	}
	if err != nil {
		r.result.Abandoned = []string{name}
		return r.settle(ctx, name, err)
	}
	if !r.awaitWorkloads(ctx, name, drained) {
		r.result.Stopped = context.Cause(ctx)
		return false
	}
	r.result.Items = append(r.result.Items, plan.DoneItem(name, "is back in service"))
	return true
}

// settle notes an error, and reports whether it is only that the node has gone, as it may.
func (r *rolling) settle(ctx context.Context, name string, err error) bool {
	if r.IgnoreNotFound && object.Absent(err, name) {
		r.result.Items, r.result.Abandoned = append(r.result.Items, plan.GoneItem(name)), nil
		return true
	}
	r.result.Unseen, r.result.Stopped = append(r.result.Unseen, plan.UnseenNode(name, err)), context.Cause(ctx)
	return false
}

func (r *rolling) execute(ctx context.Context, name string) error {
	r.Say(name, "is drained; running the command")
	if err := r.Maintenance.Run(ctx, name); err != nil {
		return fmt.Errorf("the command failed: %w", err)
	}
	// Without the record, the command would only be run again after a failure. It may have rebooted the API server's machine.
	_ = r.changeNode(ctx, name, func(node *corev1.Node) { plan.SetStage(node, r.id, plan.Executed, time.Now()) })
	return nil
}

// putBack waits until the node is Ready, and undrains it. It outwaits errors that may pass.
func (r *rolling) putBack(ctx context.Context, before *corev1.Node) error {
	name, comeback := before.Name, plan.Comeback{BootID: before.Status.NodeInfo.BootID}
	for said := ""; ; {
		missing, err := r.look(ctx, name, &comeback)
		if err == nil && missing == "" {
			_, err = r.undrain(ctx, name, func(node *corev1.Node) { plan.SetStage(node, r.id, plan.Done, time.Now()) })
			if err == nil {
				r.Say(name, "is Ready, and undrained")
			}
		}
		switch {
		case plan.Permanent(err) || err == nil && missing == "":
			return err
		case ctx.Err() == nil && err != nil:
			missing = err.Error()
		}
		if missing != said && missing != "" {
			said = missing
			r.Say(name, "waiting, because "+missing)
		}
		if !backoff.Sleep(ctx, verifyInterval) {
			return fmt.Errorf("it has not come back after the command: %s", said)
		}
	}
}

func (r *rolling) look(ctx context.Context, name string, comeback *plan.Comeback) (missing string, err error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	var heartbeat time.Time
	switch lease, err := r.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, name, metav1.GetOptions{}); {
	case apierrors.IsForbidden(err):
		r.OnWarning(plan.Warning{Reason: plan.NoAccess, Message: "swab may not read the nodes' Leases, so the command must not return before its node is back"})
	case err != nil && !object.Absent(err, name):
		return "", err
	case err == nil && lease.Spec.RenewTime != nil:
		heartbeat = lease.Spec.RenewTime.Time
	}
	node, err := r.readNode(ctx, name)
	if err != nil {
		return "", err
	}
	return comeback.Observe(node, heartbeat), nil
}

// awaitWorkloads comes after the undrain, because a replacement may be tied to the node. It reports false if ctx ends first.
func (r *rolling) awaitWorkloads(ctx context.Context, node string, drained plan.Result) bool {
	began := time.Now()
	for _, uid := range slices.Sorted(maps.Keys(drained.Workloads)) {
		workload := drained.Workloads[uid]
		for said := ""; ; {
			controller, err := r.readController(ctx, workload.Owner, true)
			missing := workload.Missing(controller, time.Since(began))
			if err != nil {
				missing = "cannot be read: " + err.Error()
			}
			if missing == "" {
				break
			}
			if missing != said && (ctx.Err() == nil || said == "") {
				said = missing
				r.Say(node, workload.String()+" "+missing)
			}
			if !backoff.Sleep(ctx, plan.ReplacementInterval) {
				r.result.Items = append(r.result.Items, workload.Item(node, said))
				return false
			}
		}
	}
	return true
}
