package plan

// This file starts a new pod before the old one goes.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

const (
	// DefaultSurgeTimeout is how long a new pod gets to become available, unless told otherwise.
	DefaultSurgeTimeout = 5 * time.Minute
	// surgeInterval paces the reads of a workload that the drain is waiting on, and idleSurgeInterval those of one that waits for something else.
	surgeInterval     = time.Second
	idleSurgeInterval = 10 * time.Second
	// freshFor is how long after its arrival a read may let a pod go.
	freshFor = 2 * time.Second
	// surgeRetry is how long the controller waits before it tries a failed surge again.
	surgeRetry = 10 * time.Minute
)

// WorkloadOf gives a pod's Deployment or StatefulSet, without a UID for the first. It is zero for any other pod.
func WorkloadOf(pod *corev1.Pod) Owner {
	switch owner := ownerOf(pod); {
	case !owner.Replicated():
	case owner.Kind == "StatefulSet":
		return owner
	case ownedByKind(pod, "Deployment"):
		return Owner{Namespace: owner.Namespace, Group: owner.Group, Kind: "Deployment", Name: strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])}
	}
	return Owner{}
}

// Scaling is what decides the surge of one workload.
type Scaling struct {
	Gone bool
	// Deployment is nil for a StatefulSet. Scalable is what sets its count.
	Deployment *appsv1.Deployment
	Scalable   *Scalable
	// Claims are those of the Deployment's template.
	Claims []*corev1.PersistentVolumeClaim
	Pods   []*corev1.Pod
	// InService has some or all of the pods' nodes that nobody is draining.
	InService map[string]bool
}

// InService reports whether nothing suggests that the node's pods are about to be evicted.
func (o *Options) InService(node *corev1.Node) bool {
	return !node.Spec.Unschedulable && !object.HasDrainTaint(node) && !Triggered(node, o.Triggers)
}

// availableElsewhere reports whether the workload has a pod that can take the load, on a node that is not leaving.
func (c *clock) availableElsewhere(w Scaling, leaving ...string) bool {
	return slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool {
		return serving(pod) && w.InService[pod.Spec.NodeName] && !slices.Contains(leaving, pod.Spec.NodeName) && c.readyForLongEnough(w, pod)
	})
}

func serving(pod *corev1.Pod) bool { return !terminating(pod) && object.PodReady(pod) }

// readyForLongEnough takes a pod that is Ready.
func (c *clock) readyForLongEnough(w Scaling, pod *corev1.Pod) bool {
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
	return w.Deployment == nil || w.Deployment.Spec.MinReadySeconds == 0 ||
		c.reached(pod.Status.Conditions[i].LastTransitionTime.Add(time.Duration(w.Deployment.Spec.MinReadySeconds)*time.Second))
}

// someNotYetAvailable reports whether a budget counts a pod that the Deployment does not.
func (c *clock) someNotYetAvailable(w Scaling) bool {
	return slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return serving(pod) && !c.readyForLongEnough(w, pod) })
}

// wantsSurge reports whether the pod is one that a surge is to protect.
func (p podPlan) wantsSurge() bool {
	return p.surge && p.action != Stay && !p.held() && !terminating(p.pod) && object.PodReady(p.pod) && WorkloadOf(p.pod) != Owner{}
}

// neverAllows gives the budget that would keep the pod for ever, if any.
func (all budgets) neverAllows(p podPlan) *budget {
	if over := all.over(p.pod); p.action != Delete && obstacle(p, over, budgetUse{}).reason == BudgetNeverAllows {
		return over[0]
	}
	return nil
}

// keepsOne reports whether a budget stops the eviction of the last of a workload's ready pods. One that other pods can satisfy does not.
func (all budgets) keepsOne(p podPlan, ready int) bool {
	return p.action != Delete && slices.ContainsFunc(all.over(p.pod), func(b *budget) bool {
		return int(b.Status.DesiredHealthy) > max(int(b.Status.CurrentHealthy)-ready, 0)
	})
}

// needsSurge relies on a budget only where there can be no surge, since a budget counts pods that are merely Ready, wherever they are.
func (s *step) needsSurge(p podPlan, w Scaling, leaving ...string) bool {
	ready := len(slices.DeleteFunc(slices.Clone(w.Pods), func(pod *corev1.Pod) bool { return !serving(pod) }))
	return !w.Gone && (s.budgets.neverAllows(p) != nil || !s.availableElsewhere(w, leaving...) && (!s.budgets.keepsOne(p, ready) || !s.surgeRefusal(p, w).stuck))
}

// surgeRefusal says why a second copy would be wrong, or would not help. Its reason is empty if neither.
func (s *step) surgeRefusal(p podPlan, w Scaling) status {
	refuse := func(format string, args ...any) status {
		return status{SurgeRefused, fmt.Sprintf("%s cannot surge, because "+format, append([]any{WorkloadOf(p.pod)}, args...)...), true}
	}
	if w.Deployment == nil {
		return refuse("each of its pods has an identity of its own")
	}
	strategy := w.Deployment.Spec.Strategy
	if strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return refuse("its strategy Recreate forbids a second copy")
	}
	if rolling := strategy.RollingUpdate; rolling != nil && rolling.MaxSurge != nil && isZero(rolling.MaxSurge) {
		return refuse("its maxSurge of 0 forbids a second copy")
	}
	for _, claim := range w.Claims {
		if !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) && !slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany) {
			return refuse("only one node at a time can use its claim %s", claim.Name)
		}
	}
	if b := s.budgets.neverAllows(p); b != nil && !b.allowsWithOneMore() {
		return refuse("budget %s would allow no eviction with one more replica either", nameOf(b))
	}
	return status{}
}

func isZero(amount *intstr.IntOrString) bool {
	return amount.String() == "0" || amount.String() == "0%"
}

// allowsWithOneMore works a percentage out as the budget's controller does, rounding up.
func (b *budget) allowsWithOneMore() bool {
	if b.Spec.MaxUnavailable != nil {
		return !isZero(b.Spec.MaxUnavailable)
	}
	pods := int(b.Status.ExpectedPods) + 1
	required, err := intstr.GetScaledValueFromIntOrPercent(b.Spec.MinAvailable, pods, true)
	return err == nil && required < pods
}

// forecastSurges asks for the workloads that may have to surge, and says of their pods what the replies show.
func (s *step) forecastSurges(plans []podPlan) {
	replies, asked := map[Owner]Reply{}, map[Owner]bool{}
	for _, reply := range s.Replies {
		if reply.Verb == ReadScaling {
			replies[reply.Owner] = reply
		}
	}
	for i, p := range plans {
		workload, leaving := WorkloadOf(p.pod), s.out.Result.Nodes
		if !p.surge && p.reason == BudgetNeverAllows && workload.Kind == "Deployment" && s.budgets.over(p.pod)[0].allowsWithOneMore() {
			plans[i].message += ", or pass --surge"
		}
		if !p.wantsSurge() || !p.toRemove() {
			continue
		}
		reply, first := replies[workload], !asked[workload]
		if asked[workload] = true; first {
			s.act(Request{Verb: ReadScaling, Owner: workload})
		}
		if s.Rolling {
			leaving = []string{p.pod.Spec.NodeName}
		}
		switch {
		case reply.Err != nil && first:
			s.out.Result.Unseen = append(s.out.Result.Unseen, report.UnseenFrom(workload.String(), reply.Err))
		case reply.Verb == "" || reply.Err != nil || !s.needsSurge(p, reply.Scaling, leaving...):
		case s.surgeRefusal(p, reply.Scaling).stuck:
			plans[i].action, plans[i].status = Refuse, s.surgeRefusal(p, reply.Scaling)
		default:
			plans[i].status = status{reason: Surges, message: "goes once " + reply.Scaling.Scalable.Target().String() + " has started a new pod on another node"}
		}
	}
}

// surgeState is the surge of one workload for one node.
type surgeState struct {
	// target is set from the request to raise its count until the count is known to be back.
	target           Target
	raised, inFlight bool
	// restoreAsked says that the one request to put the count back has been made. The caller of Step tries again at the end.
	restoreAsked bool
	// surged says that the count has been raised at some time, and ready that the last read let the pods go.
	surged, ready bool
	// since is when the count was raised, or the surge failed. No earlier read counts.
	since time.Time
	// readyAt is when the pods were last free to go.
	readyAt time.Time
	// status is what the pods wait for. If it is stuck, the surge has failed.
	status
}

// Surge is a count that may still be raised for a node.
type Surge struct {
	Target
	Node string
}

// Surges gives those that the drain has not been able to put back.
func (s State) Surges() (all []Surge) {
	for _, n := range s.nodes {
		for _, g := range n.surges {
			if g.target != (Target{}) {
				all = append(all, Surge{g.target, n.name})
			}
		}
	}
	return all
}

// followSurges says of each pod in the wave whether it has to wait for a new one, and puts back the counts that have done their job.
func (s *step) followSurges(n *nodeState, wave []*podState) {
	for _, p := range wave {
		if !p.wantsSurge() || p.accepted || p.inFlight {
			continue
		}
		workload := WorkloadOf(p.pod)
		g := n.surges[workload]
		if g.stuck && s.Mode == Unattended && !g.raised && s.reached(g.since.Add(surgeRetry)) {
			g = surgeState{target: g.target}
		}
		if !g.stuck {
			s.judgeSurge(n, p, &g)
		}
		if n.surges[workload] = g; g.stuck || p.awaitsSurge && g.reason != "" {
			p.status, p.awaitsSurge = g.status, true
		}
	}
	for _, workload := range sortedWorkloads(n.surges) {
		// The ReplicaSet chooses which pod goes when the count comes down, so the old ones must have gone before.
		if g := n.surges[workload]; g.stuck || !n.hasPod(func(p *podState) bool { return p.pending() && WorkloadOf(p.pod) == workload }) {
			s.restore(n, workload)
		}
	}
}

func sortedWorkloads(surges map[Owner]surgeState) []Owner {
	return slices.SortedFunc(maps.Keys(surges), func(a, b Owner) int { return cmp.Compare(a.String(), b.String()) })
}

// judgeSurge sets the pod's awaitsSurge, and its raise if the count has to go up.
func (s *step) judgeSurge(n *nodeState, p *podState, g *surgeState) {
	workload, interval := WorkloadOf(p.pod), idleSurgeInterval
	due := s.isDue(n, p)
	if due || g.raised && !g.ready {
		interval = surgeInterval
	}
	read := s.poll(types.UID(workload.String()), interval, Request{Verb: ReadScaling, Node: n.name, Owner: workload})
	if g.inFlight || read.arrived.IsZero() || !read.answers.After(g.since) || due && s.now.Sub(read.arrived) > freshFor {
		p.awaitsSurge = due || !g.ready
		return
	}
	w := read.reply.Scaling
	if !g.raised && w.Scalable != nil && w.Scalable.raisedFor(n.name) {
		*g = surgeState{target: w.Scalable.Target(), raised: true, surged: true, since: read.answers}
	}
	switch p.awaitsSurge, g.ready = true, false; {
	case read.reply.Err != nil:
		g.status = status{SurgeFailed, fmt.Sprintf("%s cannot be read: %v", workload, read.reply.Err), Permanent(read.reply.Err)}
	case g.raised && !w.Gone:
		s.awaitNewPod(n, p, g, w)
	case !s.needsSurge(p.podPlan, w, n.name):
		p.awaitsSurge, g.ready, g.status = false, true, status{}
	default:
		if g.status = s.surgeRefusal(p.podPlan, w); !g.stuck {
			p.raise = &Request{Verb: RaiseCount, Node: n.name, Owner: workload, Target: w.Scalable.Target(), Replicas: *w.Deployment.Spec.Replicas}
		}
	}
	if g.stuck {
		g.since = s.now
	}
}

func (s *step) awaitNewPod(n *nodeState, p *podState, g *surgeState, w Scaling) {
	// Under a budget the pods go one by one, and each gets the whole time for its successor.
	began, here := g.since, 0
	for _, other := range n.podsWhere(func(other *podState) bool { return WorkloadOf(other.pod) == WorkloadOf(p.pod) }) {
		if began = latest(began, other.goneAt); !other.gone() && !other.leaving() {
			here++
		}
	}
	began = latest(began, g.readyAt)
	why := whyPending(w.Pods)
	switch {
	case s.availableElsewhere(w, n.name) && !s.someNotYetAvailable(w) && (p.action == Delete || s.budgetObstacle(p.podPlan).reason == ""):
		p.awaitsSurge, g.ready, g.readyAt, g.status = false, true, s.now, status{}
	case !w.Scalable.raisedFor(n.name) && int(*w.Deployment.Spec.Replicas) <= here:
		g.status = status{SurgeFailed, fmt.Sprintf("it stays, because someone else has changed the count of %s during the surge", g.target), true}
	case s.reached(began.Add(s.SurgeTimeout)):
		g.status = status{SurgeFailed, fmt.Sprintf("it stays, because %s had no new pod available on another node within %s: %s", g.target, s.SurgeTimeout, cmp.Or(why, whyNotReady(w, n.name))), true}
	default:
		g.status = status{reason: Surges, message: strings.TrimSuffix(fmt.Sprintf("waits for the new pod of %s to be available; %s", g.target, why), "; ")}
	}
}

// whyNotReady is for a new pod that is not Pending.
func whyNotReady(w Scaling, node string) string {
	for _, pod := range w.Pods {
		if pod.Spec.NodeName != node && !terminating(pod) && !object.PodReady(pod) {
			return "pod " + pod.Name + " is not Ready"
		}
	}
	for _, condition := range w.Deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return fmt.Sprintf("%.300s", condition.Message)
		}
	}
	return fmt.Sprintf("the Deployment has %s, and wants %d", report.Count(len(w.Pods), "pod"), *w.Deployment.Spec.Replicas)
}

func (s *step) raise(n *nodeState, request Request) {
	if g := n.surges[request.Owner]; !g.inFlight {
		n.surges[request.Owner] = surgeState{target: request.Target, inFlight: true, status: status{reason: Surges, message: "waits for a new pod of " + request.Target.String()}}
		s.act(request)
		s.event(n, corev1.EventTypeNormal, "DrainSurge", "Adding a replica to "+request.Target.String()+" until its pods have left")
	}
}

func (s *step) restore(n *nodeState, workload Owner) {
	if g := n.surges[workload]; g.target != (Target{}) && !g.inFlight && !g.restoreAsked {
		g.inFlight, g.restoreAsked = true, true
		n.surges[workload] = g
		s.act(Request{Verb: RestoreCount, Node: n.name, Owner: workload, Target: g.target})
	}
}

func (s *step) takeSurge(n *nodeState, reply Reply) {
	if n.surges == nil {
		return
	}
	// A step leaves the state of a node that has ended uncopied.
	n.surges = maps.Clone(n.surges)
	g := n.surges[reply.Owner]
	switch g.inFlight = false; {
	case reply.Verb == RestoreCount:
		if g.raised = false; reply.Err == nil {
			g.target = Target{}
		}
	case reply.Err == nil:
		g.raised, g.surged, g.since = true, true, s.now
	default:
		// It may have taken effect all the same, which the next read shows.
		g.since, g.status = s.now, status{SurgeFailed, fmt.Sprintf("the count of %s could not be raised: %v", g.target, reply.Err), Permanent(reply.Err)}
	}
	if n.surges[reply.Owner] = g; n.ended {
		s.restore(n, reply.Owner)
	}
}

// surgeInFlight keeps a node's drain from ending before its counts are back.
func (n *nodeState) surgeInFlight() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(n.surges)), func(g surgeState) bool { return g.inFlight })
}
