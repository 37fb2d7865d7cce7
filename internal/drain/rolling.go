package drain

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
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
	hash   string
	result plan.Result
}

// errStopped ends a rolling drain whose result already says why.
var errStopped = errors.New("stopped")

// Roll takes the nodes in turn: it drains one, runs the command, waits until the node is Ready, undrains it, and waits
// until its pods have been replaced. It stops at the first failure. The nodes record how far it has got.
func (d Drainer) Roll(ctx context.Context, m Maintenance, nodes ...string) plan.Result {
	d.Rolling = true
	r := &rolling{Drainer: d.in(plan.Attended), Maintenance: m, hash: fmt.Sprintf("%.8x", sha256.Sum256([]byte(m.Command)))}
	forecast, ok := r.check(ctx, r.toDrain(ctx, nodes))
	if !ok {
		return withCause(ctx, forecast)
	}
	// Each node is planned again at its turn, but what that warns of must not stop a run half way.
	r.result, r.Strict, r.OnPlan = plan.Result{Nodes: nodes, Warnings: forecast.Warnings}, false, nil
	for i, name := range nodes {
		if !r.roll(ctx, name) {
			for _, later := range nodes[i+1:] {
				r.result.Items = append(r.result.Items, plan.RollingItem(later, plan.NotReached, "was not reached"))
			}
			return r.result
		}
	}
	// The next run of the same command is new work.
	for i, err := range r.changeNodes(ctx, nodes, plan.ForgetRecord) {
		if err != nil && !object.Absent(err, nodes[i]) {
			r.result.Unseen = append(r.result.Unseen, plan.UnseenNode(nodes[i], fmt.Errorf("removing the record of the rolling drain: %w", err)))
		}
	}
	return r.result
}

// toDrain leaves out the nodes that an earlier run has drained. One that cannot be read stays, so that the plan says why.
func (r *rolling) toDrain(ctx context.Context, nodes []string) []string {
	nodes = slices.Clone(nodes)
	inParallel(len(nodes), func(i int) {
		if node, err := r.readNode(ctx, nodes[i]); err == nil && plan.RecordOf(node, r.hash, time.Now()).Stage != plan.Begun {
			nodes[i] = ""
		}
	})
	return slices.DeleteFunc(nodes, func(name string) bool { return name == "" })
}

// roll does one node, and reports whether to go on.
func (r *rolling) roll(ctx context.Context, name string) bool {
	if r.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.Timeout, plan.TimeoutError{Flag: "--timeout", Length: r.Timeout})
		defer cancel()
	}
	var record plan.Record
	last, err := r.service(ctx, name, &record)
	if r.IgnoreNotFound && object.Absent(err, name) {
		last, err = plan.GoneItem(name), nil
	}
	if err == nil && record.Stage != plan.Done {
		if err = r.awaitWorkloads(ctx, name, record.Workloads); err == nil && last.Reason != plan.NodeNotFound {
			record.Workloads = nil
			// Without this, a later run would only look at the workloads again.
			_ = r.advance(ctx, name, &record, plan.Done)
		}
	}
	switch {
	case err == nil:
		r.result.Items, r.result.Abandoned = append(r.result.Items, last), nil
		return true
	case !errors.Is(err, errStopped):
		r.result.Unseen = append(r.result.Unseen, plan.UnseenNode(name, err))
	}
	r.result.Stopped = cmp.Or(r.result.Stopped, context.Cause(ctx))
	return false
}

// service takes a node from the stage in its record to Undrained, and says where that leaves it.
func (r *rolling) service(ctx context.Context, name string, record *plan.Record) (last plan.Item, err error) {
	node, err := r.readNode(ctx, name)
	if err != nil {
		return last, err
	}
	switch *record = plan.RecordOf(node, r.hash, time.Now()); record.Stage {
	case plan.Done:
		last = plan.RollingItem(name, plan.MaintenanceDone, "was skipped, because the same command finished it at "+record.At.Format(time.RFC3339))
		r.Say(name, last.Message)
		return last, nil
	case plan.Begun:
		if err := r.empty(ctx, name, record); err != nil {
			return last, err
		}
		fallthrough
	case plan.Executed:
		if !record.OthersDrain {
			r.result.Abandoned = []string{name}
		}
		if err := r.execute(ctx, name, record); err != nil {
			return last, err
		}
		if node, err = r.putBack(ctx, name, record); err != nil {
			return last, err
		}
		r.result.Abandoned = nil
	}
	if last = plan.RollingItem(name, plan.MaintenanceDone, "is back in service"); node.Spec.Unschedulable {
		last.Message = "is done, and stays cordoned because someone else cordoned or drained it"
	}
	r.Say(name, last.Message)
	return last, nil
}

func (r *rolling) advance(ctx context.Context, name string, record *plan.Record, stage plan.Stage) error {
	record.Stage = stage
	return r.ChangeNode(ctx, name, func(node *corev1.Node) { record.Store(node, time.Now()) })
}

// empty records the workloads before any of them loses a pod, so that a later run waits for them too.
func (r *rolling) empty(ctx context.Context, name string, record *plan.Record) error {
	result, ok := r.check(ctx, []string{name})
	if ok {
		record.AddWorkloads(result.Workloads)
		if err := r.advance(ctx, name, record, plan.Begun); err != nil {
			return fmt.Errorf("recording the rolling drain: %w", err)
		}
		d := r.Drainer
		d.Workloads = result.Workloads
		result = d.drain(ctx, []string{name})
	}
	r.result.Items = append(r.result.Items, plan.Where(result.Items, func(item plan.Item) bool { return item.Reason != plan.NodeNotFound })...)
	if ok && result.Drained() {
		return nil
	}
	r.result.Unseen, r.result.Stopped = result.Unseen, result.Stopped
	if r.result.Tainted, r.result.Excluded = result.Tainted, result.Excluded; errors.Is(result.Stopped, plan.ErrRefused) {
		r.result.Stopped = fmt.Errorf("%w %s, and stopped there", plan.ErrRefused, name)
	}
	return errStopped
}

// execute runs the command, unless that has succeeded before.
func (r *rolling) execute(ctx context.Context, name string, record *plan.Record) error {
	if record.Stage == plan.Executed {
		return nil
	}
	node, err := r.readNode(ctx, name)
	if err != nil {
		return err
	}
	if !node.Spec.Unschedulable {
		return errors.New("someone has uncordoned it, so the command was not run")
	}
	record.BootID = node.Status.NodeInfo.BootID
	r.Say(name, "is drained; running the command")
	if err := r.Maintenance.Run(ctx, name); err != nil {
		return fmt.Errorf("the command failed: %w", err)
	}
	// The command may have rebooted the API server's machine. Without the record, a later run would only repeat the command.
	_ = r.advance(ctx, name, record, plan.Executed)
	return nil
}

// putBack waits until the node is Ready, undrains it, and gives it as it is then. It outwaits errors that may pass.
func (r *rolling) putBack(ctx context.Context, name string, record *plan.Record) (after *corev1.Node, err error) {
	comeback := plan.Comeback{BootID: record.BootID}
	record.Stage = plan.Undrained
	store := func(node *corev1.Node) { after = node; record.Store(node, time.Now()) }
	for said := ""; ; {
		missing, err := r.look(ctx, name, &comeback)
		switch {
		case err != nil || missing != "":
		case record.OthersDrain:
			err = r.ChangeNode(ctx, name, store)
		default:
			_, err = r.undrain(ctx, name, store)
		}
		switch {
		case plan.Permanent(err) || err == nil && missing == "":
			return after, err
		case ctx.Err() == nil && err != nil:
			missing = err.Error()
		}
		if missing != said && missing != "" {
			said = missing
			r.Say(name, "waiting, because "+missing)
		}
		if !backoff.Sleep(ctx, verifyInterval) {
			return nil, fmt.Errorf("it has not come back after the command: %s", said)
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

// awaitWorkloads comes after the undrain, because a replacement may be tied to the node.
func (r *rolling) awaitWorkloads(ctx context.Context, node string, workloads []plan.Workload) error {
	began := time.Now()
	for _, workload := range workloads {
		for said := ""; ; {
			controller, err := r.readController(ctx, workload.Owner, true)
			missing := workload.Missing(controller, time.Since(began))
			if plan.Permanent(err) {
				return fmt.Errorf("reading %s: %w", workload, err)
			} else if err != nil {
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
				return errStopped
			}
		}
	}
	return nil
}
