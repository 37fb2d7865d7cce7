package plan

// This file says what a drain will cost: the damage that no budget and no flag prevents.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/go-logr/logr"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// costs works the warnings out from the pods that are to go, and from the replies to the reads that it has asked for.
type costs struct {
	*step
	going []podPlan

	allNodes    []*corev1.Node
	controllers map[types.UID]Controller
	volumes     map[PVC]*corev1.PersistentVolume
}

func (s *step) findCosts(plans []podPlan) {
	c := costs{step: s, controllers: map[types.UID]Controller{}, volumes: map[PVC]*corev1.PersistentVolume{}}
	c.going = slices.DeleteFunc(slices.Clone(plans), func(p podPlan) bool { return !p.mayBeRemoved || object.Finished(p.pod) || terminating(p.pod) })
	c.askForReads()
	c.takeReads()
	for _, p := range c.going {
		if p.markIgnored {
			c.warn(MarkIgnored, p.pod, "pod %s is marked %s, and goes all the same; --honor-marks respects the mark", nameOf(p.pod), p.source.Mark)
		}
	}
	c.failedJobs()
	c.lostReplicas()
	c.homelessPods()
}

func (c costs) warn(reason report.Reason, pod *corev1.Pod, format string, args ...any) {
	c.out.Result.Warnings = append(c.out.Result.Warnings, warningOn(pod, reason, fmt.Sprintf(format, args...)))
}

func (c costs) askForReads() {
	c.act(Request{Verb: ListNodes})
	owners, claims := map[types.UID]bool{}, map[PVC]bool{}
	for _, p := range c.going {
		owner := ownerOf(p.pod)
		awaited := replaces(p.pod) && (c.WaitForReplacements || c.Rolling)
		if (owner.Replicated() || owner.IsJob() || awaited) && !owners[owner.UID] {
			owners[owner.UID] = true
			c.act(Request{Verb: ReadController, Owner: owner, WithPods: awaited})
		}
		for _, claim := range lastingClaims(p.pod) {
			if !claims[claim] && needsNode(p.pod) {
				claims[claim] = true
				c.act(Request{Verb: ReadPV, PVC: claim})
			}
		}
	}
}

var unchecked = map[Verb]string{
	ListNodes:      "whether other nodes can take the pods",
	ReadController: "whether a Job fails or a workload loses its last ready replica",
	ReadPV:         "whether a volume ties a pod to its node",
}

func (c *costs) takeReads() {
	failed, blind := map[Verb]bool{}, false
	for _, reply := range c.Replies {
		switch what := unchecked[reply.Verb]; {
		case what == "":
		// A drain that could not see the replacements would evict, and then wait for ever.
		case reply.Err != nil && reply.Verb == ReadController && !reply.Owner.IsJob() && (c.WaitForReplacements || c.Rolling):
			if !blind {
				c.out.Result.Unseen = append(c.out.Result.Unseen, report.UnseenFrom(reply.Owner.String(), fmt.Errorf("its replacements could not be awaited: %w", reply.Err)))
			}
			blind = true
		case reply.Err != nil:
			if !failed[reply.Verb] {
				c.warn(NotChecked, nil, "swab could not check %s: %v", what, reply.Err)
			}
			failed[reply.Verb] = true
		case reply.Verb == ListNodes:
			c.allNodes = reply.AllNodes
		case reply.Verb == ReadPV:
			c.volumes[reply.PVC] = reply.PV
		default:
			c.controllers[reply.Owner.UID] = reply.Controller
		}
	}
	for _, p := range c.going {
		if owner := ownerOf(p.pod); replaces(p.pod) {
			workload := Workload{Owner: owner, ReadyBefore: -1}
			if controller, known := c.controllers[owner.UID]; known {
				workload.ReadyBefore = controller.readyBefore()
			}
			c.out.Result.addWorkload(workload)
		}
	}
}

// groupBy keeps the order of the plan.
func groupBy[K comparable](plans []podPlan, key func(podPlan) K) (groups [][]podPlan) {
	index := map[K]int{}
	for _, p := range plans {
		i, found := index[key(p)]
		if !found {
			i, index[key(p)], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], p)
	}
	return groups
}

func (c costs) failedJobs() {
	for _, pods := range groupBy(c.going, func(p podPlan) types.UID { return controllerUID(p.pod) }) {
		owner := ownerOf(pods[0].pod)
		if job := c.controllers[owner.UID].Job; job != nil {
			if pod, why := jobFailure(job, pods); why != "" {
				c.warn(JobWillFail, pod, "%s fails for good when pod %s is removed: %s", owner, pod.Name, why)
			}
		}
	}
}

// jobFailure gives the pod whose removal fails the Job, and says why. A removed pod counts as failed unless the policy ignores it.
func jobFailure(job *batchv1.Job, going []podPlan) (pod *corev1.Pod, why string) {
	failed := job.Status.Failed
	for _, p := range going {
		action := failureAction(job.Spec.PodFailurePolicy, p.action != Delete)
		earlier, _ := strconv.ParseInt(p.pod.Annotations[batchv1.JobIndexFailureCountAnnotation], 10, 32)
		switch limit, perIndex := job.Spec.BackoffLimit, job.Spec.BackoffLimitPerIndex; {
		case action == batchv1.PodFailurePolicyActionIgnore:
			continue
		case action != batchv1.PodFailurePolicyActionCount:
			return p.pod, "its podFailurePolicy answers that with " + string(action)
		case perIndex != nil && int32(earlier) >= *perIndex:
			return p.pod, fmt.Sprintf("its backoffLimitPerIndex of %d allows no more failures", *perIndex)
		case limit != nil && failed >= *limit:
			return p.pod, fmt.Sprintf("its backoffLimit of %d allows no more failures", *limit)
		}
		failed++
	}
	return nil, ""
}

// stopCodes are those of a container that SIGTERM or SIGKILL has ended.
var stopCodes = []int32{143, 137}

// failureAction gives the action of the first rule that a removed pod matches. Only an eviction sets the condition DisruptionTarget.
func failureAction(policy *batchv1.PodFailurePolicy, evicted bool) batchv1.PodFailurePolicyAction {
	for _, rule := range cmp.Or(policy, &batchv1.PodFailurePolicy{}).Rules {
		byCondition := evicted && slices.ContainsFunc(rule.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
			return c.Type == corev1.DisruptionTarget && cmp.Or(c.Status, corev1.ConditionTrue) == corev1.ConditionTrue
		})
		byCode := rule.OnExitCodes != nil && slices.ContainsFunc(stopCodes, func(code int32) bool {
			return slices.Contains(rule.OnExitCodes.Values, code) == (rule.OnExitCodes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
		})
		if byCondition || byCode {
			return rule.Action
		}
	}
	return batchv1.PodFailurePolicyActionCount
}

// lostReplicas finds the workloads all of whose ready pods can be gone at once.
func (c costs) lostReplicas() {
	// together names the pods that may go before the replacement of any of them is ready.
	type together struct {
		owner types.UID
		node  string
		wave  wave
	}
	unprotected := slices.DeleteFunc(slices.Clone(c.going), func(p podPlan) bool {
		return !object.PodReady(p.pod) || !ownerOf(p.pod).Replicated() || p.wantsSurge() ||
			c.budgets.keepsOne(p, c.controllers[controllerUID(p.pod)].ReadyReplicas) && p.reason != BudgetBypassed
	})
	warned := map[types.UID]bool{}
	for _, pods := range groupBy(unprotected, func(p podPlan) together {
		switch {
		case c.WaitForReplacements && c.Concurrency == 1:
			return together{controllerUID(p.pod), p.pod.Spec.NodeName, p.wave}
		case c.Rolling:
			return together{owner: controllerUID(p.pod), node: p.pod.Spec.NodeName}
		}
		return together{owner: controllerUID(p.pod)}
	}) {
		owner := ownerOf(pods[0].pod)
		if controller, known := c.controllers[owner.UID]; known && !controller.Gone && len(pods) >= controller.ReadyReplicas && !warned[owner.UID] {
			warned[owner.UID] = true
			advice := ""
			if workload := WorkloadOf(pods[0].pod); workload.Kind == "Deployment" {
				owner, advice = workload, "; --surge starts the new one first"
			}
			c.warn(NoReadyReplica, pods[0].pod, "%s loses every ready replica (%s), and is down until a new one is ready%s", owner, report.Count(len(pods), "pod"), advice)
		}
	}
}

// homelessPods finds the pods whose replacements no other node can take. It does not count the nodes' free resources.
func (c costs) homelessPods() {
	if c.allNodes == nil {
		return
	}
	needing := slices.DeleteFunc(slices.Clone(c.going), func(p podPlan) bool { return !needsNode(p.pod) })
	if !c.Rolling {
		c.place(needing, c.out.Result.Nodes...)
		return
	}
	for _, pods := range groupBy(needing, func(p podPlan) string { return p.pod.Spec.NodeName }) {
		c.place(pods, pods[0].pod.Spec.NodeName)
	}
}

func (c costs) place(pods []podPlan, draining ...string) {
	byName := make(map[string]*corev1.Node, len(c.allNodes))
	for _, node := range c.allNodes {
		byName[node.Name] = node
	}
	for _, name := range draining {
		delete(byName, name)
	}
	others := slices.Collect(maps.Values(byName))
	schedulable := slices.DeleteFunc(slices.Clone(others), func(node *corev1.Node) bool { return node.Spec.Unschedulable || !object.NodeReady(node) })
	var homeless []string
	for _, p := range pods {
		if slices.ContainsFunc(schedulable, func(node *corev1.Node) bool { return toleratesNode(p.pod, node) && c.tie(p.pod, node) == "" }) {
			continue
		}
		if tie := c.tie(p.pod, others...); tie != "" {
			c.warn(TiedToNode, p.pod, "pod %s is tied to %s by %s, so its replacement stays Pending until that node is back", nameOf(p.pod), p.pod.Spec.NodeName, tie)
		} else {
			homeless = append(homeless, nameOf(p.pod))
		}
	}
	switch {
	case len(schedulable) == 0:
		c.warn(NoSchedulableNode, nil, "the drain of %s leaves no node that is ready and uncordoned", report.Some(draining))
	case len(homeless) > 0:
		c.warn(NoSchedulableNode, nil, "the drain leaves no schedulable node for %s: the nodes that would suit are cordoned, tainted or not ready", report.Some(homeless))
	}
}

// tie names what keeps a pod off all of these nodes. It is empty if one of them suits the pod.
func (c costs) tie(pod *corev1.Pod, nodes ...*corev1.Node) string {
	required := nodeaffinity.GetRequiredNodeAffinity(pod)
	// A selector that cannot be parsed matches no node, for the scheduler too.
	suitable := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { matches, _ := required.Match(node); return !matches })
	if len(suitable) == 0 && len(nodes) > 0 {
		return "its node selector or affinity"
	}
	for _, claim := range lastingClaims(pod) {
		pv := c.volumes[claim]
		if pv == nil || pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil {
			continue
		}
		selector := nodeaffinity.NewLazyErrorNodeSelector(pv.Spec.NodeAffinity.Required)
		if suitable = slices.DeleteFunc(suitable, func(node *corev1.Node) bool { matches, _ := selector.Match(node); return !matches }); len(suitable) == 0 {
			return "its volume " + pv.Name
		}
	}
	return ""
}

func toleratesNode(pod *corev1.Pod, node *corev1.Node) bool {
	_, refused := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations,
		func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }, false)
	return !refused
}

// needsNode reports whether the pod will have a replacement for the scheduler to place.
func needsNode(pod *corev1.Pod) bool { return controllerUID(pod) != "" && !ofDaemonSet(pod) }

// lastingClaims leaves out ephemeral volumes, which a replacement gets anew.
func lastingClaims(pod *corev1.Pod) (claims []PVC) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, PVC{Namespace: pod.Namespace, Name: volume.PersistentVolumeClaim.ClaimName})
		}
	}
	return claims
}
