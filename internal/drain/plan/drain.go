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
	errNodeGone   = errors.New("it does not exist any more")
	errUncordoned = errors.New("someone uncordoned it, so the drain has stopped")
)

// nodeState is the drain of one node.
type nodeState struct {
	name    string
	node    *corev1.Node
	tainted bool
	// pods are in the order of the waves. seen is false until they have been read once.
	pods []podState
	seen bool

	volumes       []Item
	attachedSince map[string]time.Time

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

// worthWaitingFor is false if only another command line would help.
func (p *podState) worthWaitingFor() bool { return p.action != Refuse && p.reason != RequestDenied }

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

// currentWave gives the pending pods of the first wave that has any.
func (n *nodeState) currentWave() []*podState {
	pending := n.podsWhere((*podState).pending)
	if later := slices.IndexFunc(pending, func(p *podState) bool { return p.wave != pending[0].wave }); later >= 0 {
		return pending[:later]
	}
	return pending
}

func (s *step) drain() {
	for _, reply := range s.Replies {
		s.take(reply)
	}
	active := 0
	s.out.Done = true
	for i := range s.nodes {
		n := &s.nodes[i]
		switch {
		case n.ended:
		case s.Stop != nil:
			if err := cmp.Or(s.Nodes[n.name].Err, n.lastErr); err != nil {
				n.unseen = append(n.unseen, UnseenNode(n.name, err))
			}
			n.stopped = s.Stop
			s.end(n, s.sync(n))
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

func (s *step) sumUp() {
	result := &s.out.Result
	for _, n := range s.nodes {
		result.Items, result.Unseen = append(result.Items, n.progress.Items...), append(result.Unseen, n.unseen...)
		if result.Stopped = cmp.Or(n.stopped, result.Stopped); n.tainted {
			result.Tainted = append(result.Tainted, n.name)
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
	case n.awaiting:
		n.awaiting, n.reply = "", reply
		switch reply.Verb {
		case TaintNode:
			n.taintedAt = s.now
		case UntaintNode:
			n.tainted = n.tainted && reply.Err != nil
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
	p.last, p.accepted = answer, answer.Done()
	delay := p.delays.Step()
	switch {
	case !byBudget(answer):
		delay = max(delay, answer.RetryAfter)
	case s.budgetObstacle(p).reason != "":
		delay = budgetRetry
	}
	p.retryAt = s.now.Add(delay)
}

func (s *step) budgetObstacle(p *podState) status {
	return obstacle(p.pod, s.budgets.over(p.pod), budgetUse{})
}

// advance moves one node on as far as it can go now.
func (s *step) advance(n *nodeState) {
	if err := s.sync(n); err != nil {
		s.end(n, err)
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

	wave := n.currentWave()
	detaching := s.detaching(n, wave)
	var done, due bool
	var err error
	switch {
	case n.reply.Verb == TaintNode && n.reply.Err != nil:
		err = fmt.Errorf("tainting: %w", n.reply.Err)
	case !s.reached(n.notBefore):
	case stale != nil:
		// No pod is asked to go, because an uncordon would be missed.
		err = stale
	case len(wave) == 0:
		done, err = s.confirmEmpty(n, detaching)
	case s.Mode == Attended && !slices.ContainsFunc(wave, (*podState).worthWaitingFor):
		done = true
	default:
		due = s.removeDue(n, wave, detaching)
	}
	if done || Permanent(err) || errors.Is(err, errUncordoned) || errors.Is(err, ErrHeld) {
		s.end(n, err)
		return
	}
	if err != nil {
		n.lastErr, n.notBefore = err, s.now.Add(errorDelay)
		s.reached(n.notBefore)
	}
	s.report(n, s.progressOf(n), due)
}

// sync brings a node's state up to date with the snapshot. An error means that the node is no longer ours to drain.
func (s *step) sync(n *nodeState) error {
	seen := s.Nodes[n.name]
	if seen.Node == nil || n.node != nil && seen.Node.UID != n.node.UID {
		return errNodeGone
	}
	n.node, n.tainted = seen.Node, object.HasDrainTaint(seen.Node)
	plans := s.classify(n.node, seen.Pods)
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
		n.pods[i].podPlan, n.pods[i].goneAt = planned, time.Time{}
		s.updateStatus(n, &n.pods[i])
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
	switch {
	case p.action == Stay:
	case p.returned && !terminating(p.pod):
		p.status = status{Returned, "it came to the node in place of a pod that left, and is left alone", p.action != Wait}
		p.action = Stay
	case terminating(p.pod):
		p.status = s.terminationStatus(p.pod, n.node)
	case p.accepted:
		p.status = status{reason: Terminating, message: "is stopping"}
	case p.toRemove() && p.last.Err != nil:
		p.status = rejection(p.last)
		if why := s.budgetObstacle(p); byBudget(p.last) && why.reason != "" {
			p.status = why
		} else if over := s.budgets.over(p.pod); byBudget(p.last) && len(over) == 1 {
			p.status = over[0].waiting()
		}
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
		return !s.isDue(n, p) || detaching && p.ofDaemonSet()
	})
	if len(due) == 0 {
		return false
	}
	if s.Paused || !s.stillTriggered(n) || !s.taintedFor(n, due) {
		return true
	}
	n.lastErr = nil
	for _, p := range due {
		waiting = !s.remove(n, p) || waiting
	}
	return waiting
}

func (s *step) isDue(n *nodeState, p *podState) bool {
	switch {
	case !p.toRemove() || p.inFlight || p.accepted:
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
	return byBudget(p.last) && s.versions(p) != p.askedAt && s.budgetObstacle(p).reason == ""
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

// taintedFor taints the node before any pod goes if a DaemonSet pod is to follow, and records each such pod before it goes.
// It reports whether the snapshot shows all that already, so that no replacement is ever judged without it.
func (s *step) taintedFor(n *nodeState, due []*podState) bool {
	if !n.hasPod(func(p *podState) bool { return p.pending() && p.toRemove() && p.ofDaemonSet() }) {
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
	if detaching || n.hasPod(func(p *podState) bool { return p.inFlight || s.expectsReplacement(n, p) }) {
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
	for _, planned := range s.classify(live.Node, live.Pods) {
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
	last := s.progressOf(n)
	switch {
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

// progressOf turns a node's state into findings.
func (s *step) progressOf(n *nodeState) Progress {
	progress := Progress{Node: n.name, Ended: n.ended, InFlight: n.hasPod(func(p *podState) bool { return p.inFlight })}
	if wave := n.currentWave(); len(wave) > 0 && !n.started.IsZero() {
		progress.Wave = wave[0].wave.String()
		progress.Blocked = !n.ended && !slices.ContainsFunc(wave, s.moving)
	}
	for i := range n.pods {
		progress.Items = append(progress.Items, n.itemOf(&n.pods[i], progress.Wave))
	}
	progress.Items = append(progress.Items, n.volumes...)
	return progress
}

// moving reports whether the pod is about to be asked, or is on its way out in good time.
func (s *step) moving(p *podState) bool {
	if p.leaving() {
		return p.toRemove() && p.reason == Terminating && !s.overdue(p.pod)
	}
	return p.toRemove() && (p.last.Err == nil || p.inFlight && p.shouldSucceed)
}

func (n *nodeState) itemOf(p *podState, currentWave string) Item {
	planned := p.podPlan
	if p.gone() {
		planned.status = cmp.Or(p.exception, status{reason: InOrder})
		item := planned.item()
		if item.Result = report.Gone; p.last.Outcome == eviction.Accepted || p.inFlight && p.last.Err == nil {
			item.Result = report.Removed
		}
		if p.exception.reason == BudgetBypassed {
			item.Action = Delete
		}
		return item
	}
	item := planned.item()
	switch {
	case p.action == Stay:
	case p.reason == InOrder && item.Wave != currentWave:
		item.Reason, item.Message = NotItsTurn, "waits for its wave"
		if n.ended {
			item.Result, item.Message = report.Skipped, "its turn did not come"
		}
	case p.reason == InOrder && p.ofDaemonSet() && len(n.volumes) > 0:
		item.Reason, item.Message = VolumeAttached, "waits for volumes to detach"
	case p.reason == InOrder && n.ended:
		item.Result, item.Message = report.Skipped, "the drain ended first"
	case n.ended:
		item.Verdict = report.Stuck
	}
	return item
}

// report puts a node's progress in the output, with Events for the few changes that matter to an onlooker.
func (s *step) report(n *nodeState, p Progress, due bool) {
	before, wave := n.progress, n.currentWave()
	if p.Wave != before.Wave && p.Wave != "" && !p.Ended {
		n.blockedEvent = false
		s.event(n, corev1.EventTypeNormal, "DrainWave", "Wave "+p.Wave+" has "+report.Count(len(wave), "pod"))
	}
	if i := slices.IndexFunc(wave, func(p *podState) bool { return p.stuck }); i >= 0 && !n.blockedEvent && !p.Ended {
		n.blockedEvent = true
		s.event(n, corev1.EventTypeWarning, "DrainBlocked", "Pod "+nameOf(wave[i].pod)+": "+wave[i].message)
	}
	p.Due, p.Reading = due, due && n.awaiting == ReadNode
	p.Changed = p.Wave != before.Wave || p.Blocked != before.Blocked || p.Ended || !slices.Equal(p.Items, before.Items)
	n.progress, s.out.Progress = p, append(s.out.Progress, p)
}

func (s *step) event(n *nodeState, eventType, reason, message string) {
	s.act(Request{Verb: RecordEvent, Node: n.name, Event: Event{n.node, eventType, reason, message}})
}
