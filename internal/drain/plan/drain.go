package plan

// This file is the state machine of a drain that removes pods: Attended or Unattended.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

const (
	// firstRetry doubles up to lastRetry, for refusals whose end no watch announces.
	firstRetry = 500 * time.Millisecond
	lastRetry  = 5 * time.Second
	// budgetRetry is for a pod whose budget is being watched, in case the server sees it otherwise.
	budgetRetry = time.Minute
	// errorDelay is how long a node waits after an error that may pass.
	errorDelay = 2 * time.Second
	// recheckDelay is how long the answer to a read is used, and how long the watch gets to show a write.
	recheckDelay = 500 * time.Millisecond
	// returnTime is how long the end of a drain waits for a replacement that is expected on the node.
	returnTime = 3 * time.Second
)

var (
	errNodeGone = errors.New("it does not exist any more")
	// errNodeReplaced is apart, because IgnoreNotFound must not call the new node drained.
	errNodeReplaced = errors.New("it does not exist any more, and a new node has its name")
	errUncordoned   = errors.New("someone uncordoned it, so the drain has stopped")
)

// nodeState is the drain of one node.
type nodeState struct {
	name string
	node *corev1.Node
	// tainted and excluded say that the node has our taint, and our label for load balancers.
	tainted, excluded bool
	// pods are in the order of the waves. seen is false until they have been read once.
	pods []podState
	seen bool

	volumes       []Item
	attachedSince map[string]time.Time
	surges        map[Owner]surgeState
	// waits is what else holds the node up: load balancers and replacements.
	waits []Item
	// excludedAt is when the label for load balancers was written, and excludedSince when the snapshot first showed it.
	excludedAt, excludedSince time.Time

	// awaiting is the request about the node itself that is in flight, if any. reply is its answer, during the step that gets it.
	awaiting Verb
	reply    Reply
	// taintedAt is when the taint was written, until the snapshot shows it.
	taintedAt time.Time
	// allowed is what the last live read of the node said, at allowedAt.
	allowed   bool
	allowedAt time.Time

	started time.Time
	// lastErr is the passing error that the drain is waiting out, until notBefore.
	lastErr   error
	notBefore time.Time
	// stale says that the last snapshot was out of date.
	stale bool

	progress Progress
	// blockedEvent says that this wave has had its DrainBlocked Event.
	blockedEvent bool
	ended        bool
	stopped      error
	unseen       []report.Unseen
}

// podState is one pod, followed by its UID through a drain.
type podState struct {
	podPlan
	// late is a pod that arrived during the drain, and returned one that did so in place of another.
	late, returned bool
	// mayReturn is judged when the pod is asked to go, while it still runs.
	mayReturn bool
	goneAt    time.Time
	// keptByOperator is for a pod that the drain does not ask to go, and that would wait for its operator if it did.
	keptByOperator bool
	// awaitsSurge and raise are for one step. The second is the request that its surge needs now.
	awaitsSurge bool
	raise       *Request
	// replaced says that the pod's controller has made up for it.
	replaced bool
	// refusedAt is when its removal was first refused. blocked says that the wait since then is worth an Event.
	refusedAt time.Time
	blocked   bool
	// exception is set for a pod that goes before its wave, or against its budget.
	exception status

	inFlight, accepted bool
	// shouldSucceed says that the request in flight is more than a routine retry.
	shouldSucceed bool
	last          eviction.Result
	delays        wait.Backoff
	retryAt       time.Time
	// askedAt is the resource versions of the pod and its budgets at the last attempt.
	askedAt string
}

func (p *podState) gone() bool { return !p.goneAt.IsZero() }

func (p *podState) leaving() bool { return p.accepted || terminating(p.pod) }

// pending reports whether the pod holds up the waves after its own.
func (p *podState) pending() bool { return !p.gone() && p.action != Stay && p.reason != Unconfirmed }

// holdsUpOnlyDaemons reports whether later waves may go past the pod. An operator may be waiting for one of their pods, and
// nothing relies on a pod that has no namespace. But while it runs, it needs the node's storage and network daemons.
func (p *podState) holdsUpOnlyDaemons() bool {
	return p.reason == WaitsForOperator || p.reason == NamespaceGone || p.keptByOperator
}

// givenUp reports whether the pod stays whatever this drain does. The controller outwaits what an admin can correct, since nobody would start it again.
func (s *step) givenUp(p *podState) bool {
	final := p.action == Refuse || p.awaitsSurge && p.stuck || p.toRemove() && !terminating(p.pod) && p.last.Final()
	return final && (s.Mode == Attended || p.reason == NamespaceGone)
}

func (p *podState) ofDaemonSet() bool { return ofDaemonSet(p.pod) }

func (n *nodeState) podsWhere(wanted func(*podState) bool) (pods []*podState) {
	for i := range n.pods {
		if wanted(&n.pods[i]) {
			pods = append(pods, &n.pods[i])
		}
	}
	return pods
}

func (n *nodeState) hasPod(wanted func(*podState) bool) bool { return len(n.podsWhere(wanted)) > 0 }

// currentWave gives the pods whose turn has come: the pending ones of the first wave that holds up the next, after those that it has gone past.
func (n *nodeState) currentWave() (wave []*podState) {
	var passed, holding *podState
	for _, p := range n.podsWhere((*podState).pending) {
		switch {
		case holding != nil && p.wave != holding.wave:
			return wave
		case passed != nil && p.wave != passed.wave && p.ofDaemonSet() && !p.leaving():
			continue
		case p.holdsUpOnlyDaemons():
			passed = cmp.Or(passed, p)
		default:
			holding = p
		}
		wave = append(wave, p)
	}
	return wave
}

func (s *step) drain() {
	for _, reply := range s.Replies {
		s.take(reply)
	}
	s.Stop = cmp.Or(s.Stop, s.stopped)
	active := 0
	s.out.Done = true
	for i := range s.nodes {
		n := &s.nodes[i]
		switch {
		case n.ended:
		case s.Stop != nil:
			s.stop(n, s.Stop)
		case s.NodeTimeout > 0 && !n.started.IsZero() && s.reached(n.started.Add(s.NodeTimeout)):
			s.stop(n, TimeoutError{"--timeout", s.NodeTimeout})
			s.stopUnlessReplaced(n, n.stopped)
		case active < s.Concurrency:
			if s.advance(n); !n.ended {
				active++
			}
		}
		n.reply = Reply{}
		s.out.Done = s.out.Done && n.ended && (n.awaiting != UntaintNode || s.Stop != nil)
	}
	if s.out.Done {
		s.sumUp()
	}
}

// stopUnlessReplaced ends the whole drain when one node's has ended early, since no other may lose pods while replacements are missing.
func (s *step) stopUnlessReplaced(n *nodeState, cause error) {
	if s.WaitForReplacements && n.hasPod(func(p *podState) bool {
		return p.toRemove() && (p.gone() || p.leaving() || p.inFlight) && !p.replaced && replaces(p.pod)
	}) {
		s.Stop, s.stopped, s.wake = cause, cause, s.now
	}
}

// endEarly ends the drain of a node that is no longer this drain's, or that it may not change.
func (s *step) endEarly(n *nodeState, cause error) {
	if errors.Is(cause, errNodeGone) || object.Absent(cause, n.name) {
		// An autoscaler deletes a node as soon as it is empty, which is before the replacements are ready.
		for _, p := range n.podsWhere(func(p *podState) bool { return s.WaitForReplacements && !p.gone() && (p.leaving() || p.inFlight) }) {
			p.goneAt = s.now
		}
		if n.waits = nil; s.awaitReplacements(n, nil) {
			s.report(n, s.progressOf(n), false)
			return
		}
	}
	s.end(n, cause)
	s.stopUnlessReplaced(n, fmt.Errorf("stopped, because the drain of %s ended before its pods were replaced", n.name))
}

// stop ends a node's drain before its work is done.
func (s *step) stop(n *nodeState, cause error) {
	if err := cmp.Or(s.Silent, s.Nodes[n.name].Err, n.lastErr); err != nil && (!n.started.IsZero() || n == &s.nodes[0]) {
		n.unseen = append(n.unseen, UnseenNode(n.name, err))
	}
	n.stopped = cause
	err := s.sync(n)
	if err == nil {
		s.followSurges(n, n.currentWave())
		s.explainBudgetWaits(n, n.currentWave())
	}
	s.end(n, err)
}

func (s *step) sumUp() {
	result := &s.out.Result
	for _, n := range s.nodes {
		result.Items, result.Unseen = append(result.Items, n.progress.Items...), append(result.Unseen, n.unseen...)
		if result.Stopped = cmp.Or(n.stopped, result.Stopped); n.tainted {
			result.Tainted = append(result.Tainted, n.name)
		}
		if n.excluded {
			result.Excluded = append(result.Excluded, n.name)
		}
	}
}

// take notes a reply in the state.
func (s *step) take(reply Reply) {
	n := &s.nodes[slices.IndexFunc(s.nodes, func(n nodeState) bool { return n.name == reply.Node })]
	switch reply.Verb {
	case EvictPod, DeletePod:
		s.takeRemoval(n, reply)
	case ReadPVC:
		s.pvcs[reply.PVC] = pvcRead{volume: reply.Volume, err: reply.Err, at: s.now}
	case ListAttachments:
		s.listed = reply.Attachments
	case ReadController, ListPendingPods, ReadScaling:
		s.takePoll(reply)
	case RaiseCount, RestoreCount:
		s.takeSurge(n, reply)
	case n.awaiting:
		n.awaiting, n.reply = "", reply
		switch reply.Verb {
		case TaintNode:
			n.taintedAt = s.now
		case ExcludeNode:
			n.excludedAt = s.now
		case UntaintNode:
			n.tainted, n.excluded = n.tainted && reply.Err != nil, n.excluded && reply.Err != nil
		case ReadNode:
			if n.allowedAt = s.now; reply.Err != nil && s.Stop == nil && !apierrors.IsNotFound(reply.Err) {
				s.out.Warnings = append(s.out.Warnings, Warning{Reason: RequestFailed, Message: "pausing the drain until the node can be read: " + reply.Err.Error()})
			}
			n.allowed = reply.Err == nil && reply.Live.Node.UID == n.node.UID && s.Allows(reply.Live.Node, s.now)
		}
	}
}

func (s *step) takeRemoval(n *nodeState, reply Reply) {
	budget, answer := s.removing[reply.Pod.UID], reply.Eviction
	delete(s.removing, reply.Pod.UID)
	s.spent[budget] = s.spent[budget] || answer.Outcome == eviction.Accepted
	i := slices.IndexFunc(n.pods, func(p podState) bool { return p.pod.UID == reply.Pod.UID })
	if n.ended || i < 0 {
		return
	}
	p := &n.pods[i]
	// A request that the end of the drain has cut short says nothing about the pod.
	if p.inFlight = false; answer.Err != nil && s.Stop != nil {
		return
	}
	if p.last, p.accepted = answer, answer.Done(); !p.accepted {
		p.refusedAt = cmp.Or(p.refusedAt, s.now)
	}
	delay := p.delays.Step()
	switch {
	case !byBudget(answer):
		delay = max(delay, answer.RetryAfter)
	case s.budgetObstacle(p.podPlan).reason != "":
		delay = budgetRetry
	}
	p.retryAt = s.now.Add(delay)
}

func (s *step) budgetObstacle(p podPlan) status {
	over := s.budgets.over(p.pod)
	why := obstacle(p, over, budgetUse{})
	// A budget that has let a pod go only seems to allow nothing: it counts the pods that exist, and one has yet to be replaced.
	if why.reason == WaitsForOperator && s.spent[over[0].UID] {
		return over[0].waiting()
	}
	return why
}

// refusalStatus puts the server's refusal into words, with what the budgets add to it.
func (s *step) refusalStatus(p podPlan, answer eviction.Result) status {
	why, over := s.budgetObstacle(p), s.budgets.over(p.pod)
	switch {
	case why.reason == WaitsForOperator && answer.ByWebhook():
		why.message += ": " + answer.Err.Error()
	case !byBudget(answer):
		return rejection(answer)
	case why.reason != "":
	case len(over) == 1:
		return over[0].waiting()
	// To keep the order on a guess could deadlock.
	case p.leftToOperator && s.BudgetsUnseen && answer.Outcome != eviction.MultipleBudgets:
		return waitsForOperator(p.pod, "its budget")
	default:
		return rejection(answer)
	}
	return why
}

// advance moves one node on as far as it can go now.
func (s *step) advance(n *nodeState) {
	if s.NodeTimeout > 0 {
		s.reached(cmp.Or(n.started, s.now).Add(s.NodeTimeout))
	}
	if err := s.sync(n); err != nil {
		s.endEarly(n, err)
		return
	}
	if n.started.IsZero() {
		n.started = s.now
		s.event(n, corev1.EventTypeNormal, "DrainStarted", "Draining in priority order")
	}
	stale := s.Nodes[n.name].Err
	if n.stale && stale == nil {
		n.lastErr = nil
	}
	n.stale = stale != nil

	done, due, err := s.work(n, stale)
	switch {
	case done:
		s.end(n, nil)
		return
	case Permanent(err) || errors.Is(err, errUncordoned) || errors.Is(err, ErrHeld):
		s.endEarly(n, err)
		return
	case err != nil:
		n.lastErr, n.notBefore = err, s.now.Add(errorDelay)
		s.reached(n.notBefore)
	}
	s.report(n, s.progressOf(n), due)
}

// work does the next thing for a node. due says that pods are to go now, and have to wait for something.
func (s *step) work(n *nodeState, stale error) (done, due bool, err error) {
	wave := n.currentWave()
	detaching := s.detaching(n, wave)
	s.followSurges(n, wave)
	s.explainBudgetWaits(n, wave)
	switch n.waits = nil; {
	case n.reply.Verb == TaintNode && n.reply.Err != nil:
		err = fmt.Errorf("tainting: %w", n.reply.Err)
	case n.reply.Verb == ExcludeNode && n.reply.Err != nil:
		err = fmt.Errorf("excluding it from load balancers: %w", n.reply.Err)
	case !s.reached(n.notBefore):
	case stale != nil:
		// No pod is asked to go, because an uncordon would be missed.
		err = stale
	case s.awaitLoadBalancers(n) || s.awaitReplacements(n, wave):
	case len(wave) == 0:
		done, err = s.confirmEmpty(n, detaching)
	case !slices.ContainsFunc(wave, func(p *podState) bool { return !s.givenUp(p) }):
		done = !s.awaitReplacements(n, nil) && !n.surgeInFlight()
	default:
		due = s.removeDue(n, wave, detaching)
	}
	return done, due, err
}

// awaitLoadBalancers sets the label when the node's turn comes, and reports whether the wait after that is still on.
func (s *step) awaitLoadBalancers(n *nodeState) bool {
	switch {
	case s.LoadBalancerWait == nil:
		return false
	case !excluded(n.node):
		if s.reached(n.excludedAt.Add(recheckDelay)) {
			s.ask(n, Request{Verb: ExcludeNode})
		}
		return true
	}
	if n.excludedSince = cmp.Or(n.excludedSince, s.now); s.reached(n.excludedSince.Add(*s.LoadBalancerWait)) {
		return false
	}
	n.waits = append(n.waits, nodeItem(n.name, report.Garbage, LoadBalancerWait, fmt.Sprintf("waits %s for load balancers to stop sending it traffic", *s.LoadBalancerWait)))
	return true
}

// sync brings a node's state up to date with the snapshot. An error means that the node is no longer ours to drain.
func (s *step) sync(n *nodeState) error {
	seen := s.Nodes[n.name]
	if seen.Node == nil {
		return errNodeGone
	}
	if n.node != nil && seen.Node.UID != n.node.UID {
		return errNodeReplaced
	}
	n.node, n.tainted, n.excluded = seen.Node, object.HasDrainTaint(seen.Node), ownsExclusion(seen.Node)
	plans := s.classify(n, seen)
	present := make(map[types.UID]bool, len(plans))
	for _, planned := range plans {
		present[planned.pod.UID] = true
	}
	index := make(map[types.UID]int, len(n.pods))
	for i := range n.pods {
		p := &n.pods[i]
		if index[p.pod.UID] = i; !present[p.pod.UID] && !p.gone() {
			p.goneAt = s.now
		}
	}
	for _, planned := range plans {
		planned.warn(&s.out)
		i, known := index[planned.pod.UID]
		if !known {
			i = len(n.pods)
			n.pods = append(n.pods, podState{late: n.seen, returned: n.seen && n.isReplacement(planned.pod), delays: backoff.New(firstRetry, lastRetry)})
		}
		p := &n.pods[i]
		p.podPlan, p.goneAt, p.blocked, p.awaitsSurge, p.raise = planned, time.Time{}, false, false, nil
		s.updateStatus(n, p)
	}
	n.seen = true
	// The controller's drain can last for days, on a node where others' pods come and go.
	n.pods = slices.DeleteFunc(n.pods, func(p podState) bool { return p.gone() && p.action == Stay })
	slices.SortStableFunc(n.pods, func(a, b podState) int { return comparePods(a.podPlan, b.podPlan) })
	return s.mustStop(n.node, s.now)
}

// isReplacement tells a pod that would come back as often as it is evicted from one that was bound just as the node was cordoned.
// For DaemonSets the node itself keeps that record.
func (n *nodeState) isReplacement(pod *corev1.Pod) bool {
	owner := controllerUID(pod)
	return !ofDaemonSet(pod) && n.hasPod(func(p *podState) bool {
		if !p.gone() && !p.inFlight && !p.leaving() {
			return false
		}
		return nameOf(p.pod) == nameOf(pod) || owner != "" && owner == controllerUID(p.pod) && (p.late || !n.node.Spec.Unschedulable || comesBack(pod, false))
	})
}

// updateStatus adds what the drain has learnt about a pod to the classifier's verdict.
func (s *step) updateStatus(n *nodeState, p *podState) {
	switch p.keptByOperator = !p.toRemove() && s.budgetObstacle(p.podPlan).reason == WaitsForOperator; {
	case p.action == Stay:
	case p.returned && !terminating(p.pod):
		p.status = status{Returned, "it came to the node in place of a pod that left, and is left alone", p.reason != NotAnnotated}
		p.action = Stay
	case terminating(p.pod):
		p.status = s.terminationStatus(p.pod, n.node)
	case p.accepted:
		p.status = status{reason: Terminating, message: "is stopping"}
	case p.toRemove() && p.last.Err != nil:
		p.status = s.refusalStatus(p.podPlan, p.last)
	case p.reason == NotAnnotated && p.keptByOperator:
		p.status = s.budgetObstacle(p.podPlan)
	}
}

// mustStop says why the node is no longer this drain's.
func (o *Options) mustStop(node *corev1.Node, now time.Time) error {
	switch {
	case o.Mode == Unattended && now.Before(HeldUntil(node)):
		return ErrHeld
	case o.Mode != Unattended && !node.Spec.Unschedulable:
		return errUncordoned
	}
	return nil
}

// Allows reports whether a drain may taint the node, and remove its pods.
func (o *Options) Allows(node *corev1.Node, now time.Time) bool {
	return o.mustStop(node, now) == nil && (o.Mode != Unattended || NextTask(node, o.Triggers, NoTask, now) == DrainTask)
}

// detaching reports whether there are volumes to wait for. Only DaemonSet pods and the end of the drain do.
func (s *step) detaching(n *nodeState, wave []*podState) bool {
	n.volumes = nil
	if s.SkipVolumes || len(wave) > 0 && !slices.ContainsFunc(wave, (*podState).ofDaemonSet) {
		return false
	}
	var pods []*corev1.Pod
	for _, p := range n.podsWhere(func(p *podState) bool { return !p.gone() }) {
		pods = append(pods, p.pod)
	}
	// The items carry any error, and the claims are read again.
	volumes, known, _ := s.leftAttached(n.node, pods)
	waiting := !known
	for _, volume := range volumes {
		n.attachedSince[volume.Name] = cmp.Or(n.attachedSince[volume.Name], s.now)
		waiting = !s.reached(n.attachedSince[volume.Name].Add(s.VolumeTimeout)) || waiting
	}
	n.volumes = volumes
	return waiting
}

// ask makes a request about the node itself, unless one is in flight.
func (s *step) ask(n *nodeState, request Request) {
	if n.awaiting == "" {
		n.awaiting, request.Node = request.Verb, n.name
		s.act(request)
	}
}

// removeDue asks every pod to leave that should be asked now. It reports whether some have to wait for the node.
func (s *step) removeDue(n *nodeState, wave []*podState, detaching bool) (waiting bool) {
	due := slices.DeleteFunc(slices.Concat(wave, s.goEarly(n, wave)), func(p *podState) bool {
		return p.awaitsSurge || !s.isDue(n, p) || detaching && p.ofDaemonSet()
	})
	surging := n.podsWhere(func(p *podState) bool { return p.raise != nil && !p.gone() })
	if len(due)+len(surging) == 0 {
		return false
	}
	if s.Paused || !s.stillTriggered(n) || !s.taintedFor(n, due) {
		return true
	}
	n.lastErr = nil
	for _, p := range surging {
		s.raise(n, *p.raise)
	}
	for _, p := range due {
		waiting = !s.remove(n, p) || waiting
	}
	return waiting
}

func (s *step) isDue(n *nodeState, p *podState) bool {
	switch {
	case !p.toRemove() || p.inFlight || p.accepted || s.givenUp(p):
		return false
	case terminating(p.pod) && !s.shortensGrace(p.pod):
		return false
	}
	return s.reached(p.retryAt) || s.budgetNowAllows(p) || s.bypassesBudget(n, p) && p.exception.reason != BudgetBypassed
}

// shortensGrace reports whether asking again would shorten the grace period of a pod that is already terminating.
func (s *step) shortensGrace(pod *corev1.Pod) bool {
	wanted, granted := s.GracePeriodSeconds, pod.DeletionGracePeriodSeconds
	return wanted != nil && granted != nil && *wanted >= 0 && *wanted < *granted
}

// budgetNowAllows reports whether a budget that refused has changed, and would now allow the eviction.
func (s *step) budgetNowAllows(p *podState) bool {
	return byBudget(p.last) && s.versions(p) != p.askedAt && s.budgetObstacle(p.podPlan).reason == ""
}

// bypassesBudget is only true of a pod that a budget has refused, so that no budget is bypassed without need.
func (s *step) bypassesBudget(n *nodeState, p *podState) bool {
	return p.exception.reason == BudgetBypassed || s.ForceAfter > 0 && byBudget(p.last) && s.reached(n.started.Add(s.ForceAfter))
}

func (s *step) versions(p *podState) string {
	all := []string{p.pod.ResourceVersion}
	for _, b := range s.budgets.over(p.pod) {
		all = append(all, b.ResourceVersion)
	}
	slices.Sort(all)
	return fmt.Sprint(all)
}

// goEarly gives the unready pods, of later waves and of queued nodes, that use up a budget which this wave needs.
func (s *step) goEarly(n *nodeState, wave []*podState) (early []*podState) {
	var usedUp []*budget
	for _, p := range wave {
		if over := s.budgets.over(p.pod); p.reason == BudgetWait && len(over) == 1 && over[0].usedUp() && !slices.Contains(usedUp, over[0]) {
			usedUp = append(usedUp, over[0])
		}
	}
	if len(usedUp) == 0 {
		return nil
	}
	var later []*podState
	for i := range s.nodes {
		if other := &s.nodes[i]; !other.ended && (other == n || s.sync(other) == nil) {
			later = append(later, other.podsWhere(func(p *podState) bool { return !p.gone() && !slices.Contains(wave, p) })...)
		}
	}
	for _, b := range usedUp {
		unready := slices.DeleteFunc(slices.Clone(later), func(p *podState) bool { return !s.budgets.relievedBy(b, p.podPlan) })
		// A disruption that this drain has used comes back by itself, and is no reason to break the order.
		if s.spent[b.UID] && int(b.Status.ExpectedPods-b.Status.DesiredHealthy) > len(unready) {
			continue
		}
		for _, p := range unready {
			p.exception, early = b.early(), append(early, p)
		}
	}
	return early
}

// stillTriggered has the controller read the node live before a burst of evictions, since its cache may lag.
func (s *step) stillTriggered(n *nodeState) bool {
	if s.Mode != Unattended {
		return true
	}
	if s.reached(n.allowedAt.Add(recheckDelay)) {
		s.ask(n, Request{Verb: ReadNode})
		return false
	}
	return n.allowed
}

// taintedFor taints the node before any pod goes if a DaemonSet pod is to follow or nothing else keeps pods away, and records each such pod before it goes.
// It reports whether the snapshot shows all that already, so that no replacement is ever judged without it.
func (s *step) taintedFor(n *nodeState, due []*podState) bool {
	if !OnlyByCondition(n.node, s.Triggers) && !n.hasPod(func(p *podState) bool { return p.pending() && p.toRemove() && p.ofDaemonSet() }) {
		return true
	}
	var unrecorded []*corev1.Pod
	for _, p := range due {
		if p.ofDaemonSet() && !recordedAsStopped(n.node, p.pod) {
			unrecorded = append(unrecorded, p.pod)
		}
	}
	if n.tainted && len(unrecorded) == 0 {
		n.taintedAt = time.Time{}
		return true
	}
	if s.reached(n.taintedAt.Add(recheckDelay)) {
		s.ask(n, Request{Verb: TaintNode, Stopped: unrecorded})
	}
	return false
}

// remove asks for a pod's removal, and reports false if too many are in flight.
func (s *step) remove(n *nodeState, p *podState) bool {
	if len(s.removing) >= MaxRemovals {
		return false
	}
	planned, over := p.podPlan, s.budgets.over(p.pod)
	if s.bypassesBudget(n, p) {
		planned.action, p.exception = Delete, status{reason: BudgetBypassed, message: fmt.Sprintf("deleted against its budget, after %s", s.ForceAfter)}
	}
	var budget types.UID
	// More evictions than the budget allows would only collide on its status, and the server makes each loser sleep.
	if planned.action == Evict && len(over) == 1 {
		room := min(max(over[0].Status.DisruptionsAllowed, 1), MaxRemovals/2)
		budget = over[0].UID
		for _, other := range s.removing {
			if other == budget {
				room--
			}
		}
		if room <= 0 {
			return false
		}
	}
	s.removing[p.pod.UID] = budget
	p.shouldSucceed, p.mayReturn = planned.action == Delete || s.budgetNowAllows(p), comesBack(p.pod, n.tainted)
	p.inFlight, p.askedAt = true, s.versions(p)
	// Only where there is a budget can an eviction cost another pod of the same name anything.
	s.act(removal(planned, !s.BudgetsUnseen && len(s.budgets.selecting(p.pod)) == 0))
	return true
}

func removal(p podPlan, skipLookup bool) Request {
	request := Request{Verb: EvictPod, Node: p.pod.Spec.NodeName, Pod: p.pod, SkipLookup: skipLookup}
	if p.action == Delete {
		request.Verb = DeletePod
	}
	return request
}

// confirmEmpty checks with a consistent read what the snapshot says, since that may lag.
func (s *step) confirmEmpty(n *nodeState, detaching bool) (confirmed bool, err error) {
	if detaching || n.surgeInFlight() || n.hasPod(func(p *podState) bool { return p.inFlight || s.expectsReplacement(n, p) }) {
		return false, nil
	}
	live := n.reply.Live
	switch {
	case n.reply.Verb != ReadNodeAndPods:
		s.ask(n, Request{Verb: ReadNodeAndPods})
		return false, nil
	case n.reply.Err != nil:
		return false, fmt.Errorf("looking again: %w", n.reply.Err)
	case s.mustStop(live.Node, s.now) != nil:
		return false, s.mustStop(live.Node, s.now)
	case !s.SkipVolumes && s.Attachments.Err != nil:
		return false, s.Attachments.Err
	}
	for _, planned := range s.classify(n, live) {
		if planned.action != Stay && !n.hasPod(func(p *podState) bool { return p.pod.UID == planned.pod.UID && !p.gone() }) {
			return false, fmt.Errorf("pod %s has just arrived", nameOf(planned.pod))
		}
	}
	return true, nil
}

func (s *step) expectsReplacement(n *nodeState, p *podState) bool {
	return p.gone() && p.mayReturn && !s.reached(p.goneAt.Add(returnTime)) && !n.hasPod(func(other *podState) bool {
		return other.reason == Returned && controllerUID(other.pod) == controllerUID(p.pod)
	})
}

// end gives the final word on a node.
func (s *step) end(n *nodeState, cause error) {
	n.ended, n.awaiting = true, ""
	// Whoever has taken the node over may be using its surges, and puts them back.
	if errors.Is(cause, ErrHeld) || errors.Is(n.stopped, ErrHeld) {
		n.surges = nil
	}
	for _, workload := range sortedWorkloads(n.surges) {
		s.restore(n, workload)
	}
	last := s.progressOf(n)
	if s.Silent != nil && n.stopped != nil {
		lastSeen(last.Items)
	}
	switch {
	case s.IgnoreNotFound && (errors.Is(cause, errNodeGone) || object.Absent(cause, n.name)):
		n.unseen, n.stopped, n.tainted, n.excluded = nil, nil, false, false
		last.Items = append(Where(last.Items, Item.Left), GoneItem(n.name))
		s.report(n, last, false)
		return
	case errors.Is(cause, errUncordoned):
		last.Items = append(last.Items, nodeItem(n.name, report.Stuck, NotCordoned, cause.Error()))
		// With our taint the node would look fine and take no pods.
		s.ask(n, Request{Verb: UntaintNode})
	case errors.Is(cause, ErrHeld):
		n.stopped = cause
	case cause != nil:
		n.unseen = append(n.unseen, UnseenNode(n.name, cause))
	}
	drained := Result{Items: last.Items, Unseen: n.unseen}.Drained()
	if drained && n.stopped != nil {
		drained, n.unseen = false, []report.Unseen{UnseenNode(n.name, fmt.Errorf("stopped before the last look: %w", n.stopped))}
	}
	switch {
	case n.started.IsZero():
	case drained:
		s.event(n, corev1.EventTypeNormal, "Drained", "Every pod that was to go has gone")
	default:
		var names []string
		for _, item := range Where(last.Items, Item.Remains) {
			names = append(names, fmt.Sprintf("%s %s (%s)", item.Kind, item.Name, item.Reason))
		}
		s.event(n, corev1.EventTypeWarning, "DrainIncomplete", "Stopped with this left: "+cmp.Or(report.Some(names), "nothing that could be seen"))
	}
	s.report(n, last, false)
}
