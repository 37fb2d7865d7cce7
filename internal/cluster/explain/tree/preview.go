package tree

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// Outcome is what a delete does to an object.
type Outcome string

// The outcomes.
const (
	Goes     Outcome = "goes"
	Blocks   Outcome = "blocks" // It is deleted, and held by something outside the cascade.
	Waits    Outcome = "waits"  // It goes once what blocks has gone.
	Survives Outcome = "survives"
)

// The reasons of a preview's findings.
const (
	WillBlock report.Reason = "WillBlock"
	ClaimGoes report.Reason = "ClaimGoes"
)

func (t *Tree) preview(ctx context.Context, v *view.View, policy metav1.DeletionPropagation) {
	s := simulate(ctx, v, t.Nodes[0].object, policy)
	for _, n := range t.Nodes {
		switch o := s.Graph.Get(n.UID); {
		case o == nil:
			n.Outcome = Goes
		case o.Terminating() && len(foreignFinalizers(o)) > 0:
			n.Outcome, n.Note = Blocks, "until its controller removes "+strings.Join(foreignFinalizers(o), ", ")
		case len(s.obstacles[n.UID]) > 0:
			n.Outcome, n.Note = Blocks, describeObstacle(s.obstacles[n.UID][0])
		default:
			n.Outcome = Waits
		}
	}
	s.finish(ctx)
	for _, n := range t.Nodes {
		isClaim := n.object.Type.GroupResource() == view.Claims
		if o := s.Graph.Get(n.UID); o != nil && !o.Terminating() {
			n.Outcome, n.Note = Survives, whySurvives(o, s.verdicts[n.UID])
			continue
		} else if o != nil && isClaim && len(s.heldBy(o)) > 0 {
			n.Outcome, n.Note = Blocks, "while it is used by "+report.Some(s.heldBy(o))
		}
		finding := report.Finding{Kind: n.Kind, Name: view.Key(n.object), Verdict: report.Stuck, Reason: WillBlock, Message: "will block " + n.Note}
		if n.Outcome == Blocks {
			t.Findings = append(t.Findings, finding)
		}
		if isClaim {
			finding.Verdict, finding.Reason, finding.Message = report.Garbage, ClaimGoes, "goes"+describeVolume(ctx, v, n.object)
			t.Findings = append(t.Findings, finding)
		}
	}
}

func describeObstacle(cause *why.Cause) string {
	if cause.Kind == "finalizer" {
		return "until its controller removes " + cause.Name
	}
	return "because " + cause.Message
}

func whySurvives(o *owners.Object, last owners.Verdict) string {
	switch {
	case len(o.Owners) == 0:
		return "as an orphan"
	case last.Step == owners.Hold:
		return "as " + last.Cause.Problem()
	}
	return "through " + strings.ToLower(o.Owners[0].Kind) + "/" + o.Owners[0].Name
}

func describeVolume(ctx context.Context, v *view.View, o *owners.Object) string {
	claim, _ := view.Read[corev1.PersistentVolumeClaim](ctx, v, view.Claims, o.Namespace, o.Name)
	if claim == nil || claim.Spec.VolumeName == "" {
		return ""
	}
	volume, _ := view.Read[corev1.PersistentVolume](ctx, v, view.Volumes, "", claim.Spec.VolumeName)
	if volume == nil {
		return ", and its data may go with it"
	}
	return fmt.Sprintf(", and its volume %s has the reclaim policy %s", volume.Name, volume.Spec.PersistentVolumeReclaimPolicy)
}

// A simulation runs a deletion on a copy of the graph. The collector's judge decides each step.
type simulation struct {
	owners.Judge
	view   *view.View
	tracer *why.Tracer
	// obstacles has what else holds up each deleted object, by the rules of why.
	obstacles map[types.UID][]*why.Cause
	queue     []types.UID
	queued    map[types.UID]bool
	// waitsFor has the objects that each deleted namespace, CRD or claim waits for.
	waitsFor map[types.UID][]*owners.Object
	// finalizersRemoved is set once every other controller is taken to have removed its finalizers, and every obstacle to be gone.
	finalizersRemoved bool
	verdicts          map[types.UID]owners.Verdict
}

func simulate(ctx context.Context, v *view.View, root *owners.Object, policy metav1.DeletionPropagation) *simulation {
	s := &simulation{Judge: v.Judge, view: v, queued: map[types.UID]bool{}, waitsFor: map[types.UID][]*owners.Object{}, verdicts: map[types.UID]owners.Verdict{}}
	s.Graph, s.tracer, s.obstacles = owners.NewGraph(), why.NewTracer(v), map[types.UID][]*why.Cause{}
	for o := range v.Graph.Objects() {
		s.Graph.Put(o)
	}
	s.delete(ctx, root, policy)
	s.run(ctx)
	return s
}

// finish runs what follows once the finalizers are gone.
func (s *simulation) finish(ctx context.Context) {
	s.finalizersRemoved = true
	for o := range s.Graph.Objects() {
		if o.Terminating() {
			s.enqueue(o.UID)
		}
	}
	s.run(ctx)
}

func (s *simulation) enqueue(uid types.UID) {
	if !s.queued[uid] {
		s.queued[uid], s.queue = true, append(s.queue, uid)
	}
}

func (s *simulation) run(ctx context.Context) {
	for len(s.queue) > 0 {
		uid := s.queue[0]
		s.queue, s.queued[uid] = s.queue[1:], false
		if o := s.Graph.Get(uid); o != nil {
			s.step(ctx, o)
		}
		if len(s.queue) == 0 {
			for uid := range s.waitsFor {
				if o := s.Graph.Get(uid); o != nil && s.canGo(o) {
					s.enqueue(uid)
				}
			}
		}
	}
}

func (s *simulation) step(ctx context.Context, o *owners.Object) {
	if s.canGo(o) {
		s.Graph.Deleted(o)
		s.enqueueOwners(o)
		s.enqueueDependents(o)
		return
	}
	s.view.ReadOwners(ctx, o)
	for _, ref := range o.Owners {
		// Only an owner that went in the simulation is still unread.
		if link := s.Link(o, ref); link.State == owners.Unread {
			s.Reads[link.Address] = owners.Read{}
		}
	}
	verdict, changed := s.Verdict(o), *o
	s.verdicts[o.UID] = verdict
	switch verdict.Step {
	case owners.Delete:
		s.delete(ctx, o, verdict.Policy)
		return
	case owners.Detach:
		changed.Owners = verdict.Remaining
		s.enqueueOwners(o)
	case owners.Release:
		changed.Finalizers = without(o.Finalizers, verdict.Finalizer)
		s.enqueueDependents(o)
	default:
		return
	}
	s.Graph.Put(&changed)
	s.enqueue(o.UID)
}

func (s *simulation) enqueueOwners(o *owners.Object) {
	for _, ref := range o.Owners {
		if owner := s.Graph.Get(ref.UID); owner != nil && owner.Terminating() {
			s.enqueue(ref.UID)
		}
	}
}

func (s *simulation) enqueueDependents(o *owners.Object) {
	for _, dependent := range view.Sorted(slices.Collect(s.Graph.Dependents(o.UID))) {
		s.enqueue(dependent.UID)
	}
}

// delete does what the API server does, and the controllers that empty a namespace or a CRD.
func (s *simulation) delete(ctx context.Context, o *owners.Object, policy metav1.DeletionPropagation) {
	deleted := *o
	deleted.DeletedAt, deleted.Finalizers = &metav1.Time{Time: s.view.Now}, without(o.Finalizers, collectorFinalizers...)
	switch policy {
	case metav1.DeletePropagationForeground:
		deleted.Finalizers = append(deleted.Finalizers, metav1.FinalizerDeleteDependents)
	case metav1.DeletePropagationOrphan:
		deleted.Finalizers = append(deleted.Finalizers, metav1.FinalizerOrphanDependents)
	}
	if _, judged := s.obstacles[o.UID]; !judged {
		s.obstacles[o.UID] = s.tracer.Obstacles(ctx, o, len(deleted.Finalizers) > 0)
	}
	s.Graph.Put(&deleted)
	s.enqueueDependents(o)
	s.enqueue(o.UID)
	if slices.Contains(o.Finalizers, why.ClaimProtection) {
		s.waitsFor[o.UID] = s.view.UsersOf(ctx, o)
	}
	for _, content := range s.view.Contents(ctx, o) {
		if current := s.Graph.Get(content.UID); current != nil {
			s.waitsFor[o.UID] = append(s.waitsFor[o.UID], content)
			s.delete(ctx, current, metav1.DeletePropagationBackground)
		}
	}
}

func (s *simulation) canGo(o *owners.Object) bool {
	return o.Terminating() && !o.Waiting() && !o.Orphaning() && (s.finalizersRemoved || len(foreignFinalizers(o))+len(s.obstacles[o.UID]) == 0) && len(s.heldBy(o)) == 0
}

func (s *simulation) heldBy(o *owners.Object) (names []string) {
	for _, held := range s.waitsFor[o.UID] {
		if s.Graph.Get(held.UID) != nil {
			names = append(names, view.Name(held))
		}
	}
	return names
}

var collectorFinalizers = []string{metav1.FinalizerDeleteDependents, metav1.FinalizerOrphanDependents}

// foreignFinalizers are those whose removal the simulation cannot foresee.
func foreignFinalizers(o *owners.Object) []string {
	return without(without(o.Finalizers, collectorFinalizers...), why.ClaimProtection, why.InstanceCleanup, why.JobTracking)
}

func without(list []string, unwanted ...string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(unwanted, item) })
}
