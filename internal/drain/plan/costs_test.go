package plan

import (
	"errors"
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// world answers the reads of a forecast of node1 and node2.
type world struct {
	options    Options
	pods       []*corev1.Pod
	budgets    []*policyv1.PodDisruptionBudget
	others     []*corev1.Node
	controller Controller
	scaling    Scaling
	pv         *corev1.PersistentVolume
	err        error
}

func (w world) forecast() Result {
	w.options.Mode = Forecast
	snapshot := Snapshot{Nodes: map[string]NodeSnapshot{}, Budgets: w.budgets}
	all := slices.Clone(w.others)
	for _, name := range nodeNames {
		node := testNode(name, uncordoned, inZone(name))
		all = append(all, node)
		snapshot.Nodes[name] = NodeSnapshot{Node: node, Pods: slices.DeleteFunc(slices.Clone(w.pods), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != name })}
	}
	state, out := Step(NewState(w.options, nodeNames...), snapshot, start)
	for _, request := range out.Requests {
		if !request.Verb.Writes() {
			controller := w.controller
			if !request.WithPods {
				controller.Pods = nil
			}
			snapshot.Replies = append(snapshot.Replies, Reply{Request: request, AllNodes: all, Controller: controller, Scaling: w.scaling, PV: w.pv, Err: w.err})
		}
	}
	_, out = Step(state, snapshot, start)
	return out.Result
}

func inZone(zone string) nodeChange {
	return func(node *corev1.Node) { node.Labels = map[string]string{"zone": zone} }
}

func TestCosts(t *testing.T) {
	spare := []*corev1.Node{testNode("spare", uncordoned, inZone("spare"))}
	dedicated := func(node *corev1.Node) {
		node.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	}
	wants := func(zone string) podChange {
		return func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"zone": zone} }
	}
	volumeIn := func(zone string) *corev1.PersistentVolume {
		pv := &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "zone", Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}}}},
		}}}}
		pv.Name = "disk"
		return pv
	}
	pods := func(all ...*corev1.Pod) []*corev1.Pod { return all }
	apart, two, three := pods(replica("a", app("web")), replica("b", app("web"), on("node2"))), Controller{ReadyReplicas: 2}, Controller{ReadyReplicas: 3}
	budget := []*policyv1.PodDisruptionBudget{testBudget("web", 2, 2, 1)}
	const down = "NoReadyReplica ReplicaSet default/ loses every ready replica (2 pods), and is down until a new one is ready"
	for name, c := range map[string]struct {
		world
		want []string
	}{
		"nothing":                            {world{pods: apart, others: spare, controller: three}, nil},
		"every replica":                      {world{pods: apart, others: spare, controller: two}, []string{down}},
		"unless a budget keeps one":          {world{pods: apart, others: spare, controller: two, budgets: budget}, nil},
		"which a delete ignores":             {world{pods: apart, others: spare, controller: two, budgets: budget, options: Options{DisableEviction: true}}, []string{down}},
		"or the drain waits between them":    {world{pods: apart, others: spare, controller: two, options: Options{WaitForReplacements: true}}, nil},
		"as a rolling one does":              {world{pods: apart, controller: two, options: Options{Rolling: true}}, nil},
		"a workload that is down already":    {world{pods: pods(replica("a", unready)), others: spare}, nil},
		"no node is left":                    {world{others: []*corev1.Node{testNode("cordoned"), testNode("dead", uncordoned, notReady)}}, []string{"NoSchedulableNode the drain of node1, node2 leaves no node that is ready and uncordoned"}},
		"only a tainted one":                 {world{pods: pods(replica("a"), replica("b", toleratesAll)), others: []*corev1.Node{testNode("gpu", uncordoned, dedicated)}, controller: three}, []string{"NoSchedulableNode the drain leaves no schedulable node for default/a: the nodes that would suit are cordoned, tainted or not ready"}},
		"a node selector":                    {world{pods: pods(replica("a", wants("node1")), replica("b", wants("spare")), daemon("c", wants("node1"), priority(1))), others: spare, controller: three}, []string{"TiedToNode pod default/a is tied to node1 by its node selector or affinity, so its replacement stays Pending until that node is back"}},
		"a volume":                           {world{pods: pods(replica("a", withClaim("data"))), others: spare, controller: three, pv: volumeIn("node1")}, []string{"TiedToNode pod default/a is tied to node1 by its volume disk, so its replacement stays Pending until that node is back"}},
		"a volume that another node can use": {world{pods: pods(replica("a", withClaim("data"))), others: spare, controller: three, pv: volumeIn("spare")}, nil},
		"a mark":                             {world{pods: pods(replica("a", annotated(doNotDisruptKey, "true"))), others: spare, controller: three}, []string{"MarkIgnored pod default/a is marked karpenter.sh/do-not-disrupt=true, and goes all the same; --honor-marks respects the mark"}},
		"a Job":                              {world{pods: pods(testPod("a", "Job")), others: spare, controller: Controller{Job: &batchv1.Job{Spec: batchv1.JobSpec{BackoffLimit: new(int32(0))}}}}, []string{"JobWillFail Job default/ fails for good when pod a is removed: its backoffLimit of 0 allows no more failures"}},
		"a Job that may finish":              {world{pods: pods(testPod("a", "Job")), others: spare, controller: Controller{Job: &batchv1.Job{Spec: batchv1.JobSpec{BackoffLimit: new(int32(0))}}}, options: Options{Rules: Rules{{Action: Wait}}}}, nil},
		"what cannot be read is said":        {world{pods: apart, err: errBusy}, []string{"NotChecked swab could not check whether other nodes can take the pods: busy", "NotChecked swab could not check whether a Job fails or a workload loses its last ready replica: busy"}},
	} {
		var got []string
		result := c.forecast()
		for _, warning := range result.Warnings {
			got = append(got, string(warning.Reason)+" "+warning.Message)
		}
		if _, refused := result.Refusal(); !slices.Equal(got, c.want) || result.ExitCode() != 0 || refused {
			t.Errorf("%s: got %q and exit %d, want %q", name, got, result.ExitCode(), c.want)
		}
		c.options.Strict = true
		if refusal, refused := c.forecast().Refusal(); refused != (len(c.want) > 0) || refused && (refusal.ExitCode() != 3 || !errors.Is(refusal.Stopped, ErrRefused)) {
			t.Errorf("%s: with Strict it gives %+v", name, refusal)
		}
	}
}

func TestADrainThatCouldNotSeeReplacementsDoesNotStart(t *testing.T) {
	result := world{pods: []*corev1.Pod{replica("a")}, err: errBusy, options: Options{WaitForReplacements: true}}.forecast()
	if len(result.Unseen) != 1 || result.Unseen[0].Error != "its replacements could not be awaited: busy" {
		t.Errorf("%+v", result)
	}
}

func TestAReadyPodCountsBeforeItsControllerReportsIt(t *testing.T) {
	web := []*corev1.Pod{replica("web")}
	for _, options := range []Options{{WaitForReplacements: true}, {Rolling: true}} {
		workloads := world{options: options, pods: web, controller: Controller{Replicas: 1, Pods: web}}.forecast().Workloads
		if len(workloads) != 1 || workloads[ownerOf(web[0]).UID].ReadyBefore != 1 {
			t.Errorf("with %+v, the drain would wait for %+v", options, workloads)
		}
	}
}

func TestWhichJobsFail(t *testing.T) {
	onDisruption := func(action batchv1.PodFailurePolicyAction) batchv1.PodFailurePolicyRule {
		return batchv1.PodFailurePolicyRule{Action: action, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget}}}
	}
	onCode := func(operator batchv1.PodFailurePolicyOnExitCodesOperator, code int32) batchv1.PodFailurePolicyRule {
		return batchv1.PodFailurePolicyRule{Action: batchv1.PodFailurePolicyActionFailJob, OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: operator, Values: []int32{code}}}
	}
	type rules = []batchv1.PodFailurePolicyRule
	ignore := onDisruption(batchv1.PodFailurePolicyActionIgnore)
	const byPolicy = "its podFailurePolicy answers that with FailJob"
	for name, c := range map[string]struct {
		limit, failed int32
		perIndex      *int32
		rules         rules
		action        Action
		want          string
	}{
		"two more are allowed":         {limit: 6, failed: 4},
		"the second is one too many":   {limit: 6, failed: 5, want: "its backoffLimit of 6 allows no more failures"},
		"evictions are ignored":        {rules: rules{ignore, onCode("NotIn", 42)}},
		"but a delete is no eviction":  {rules: rules{ignore}, action: Delete, want: "its backoffLimit of 0 allows no more failures"},
		"an eviction fails it":         {limit: 6, rules: rules{onDisruption(batchv1.PodFailurePolicyActionFailJob)}, want: byPolicy},
		"so does the code of SIGTERM":  {limit: 6, rules: rules{onCode("In", 143), ignore}, want: byPolicy},
		"and any code but one":         {limit: 6, rules: rules{onCode("NotIn", 42)}, want: byPolicy},
		"another code does not":        {limit: 6, rules: rules{onCode("In", 42)}},
		"an index has no failure left": {limit: 100, perIndex: new(int32(1)), want: "its backoffLimitPerIndex of 1 allows no more failures"},
		"it has one":                   {limit: 100, perIndex: new(int32(2))},
	} {
		job := &batchv1.Job{Spec: batchv1.JobSpec{BackoffLimit: &c.limit, BackoffLimitPerIndex: c.perIndex, PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: c.rules}}}
		job.Status.Failed = c.failed
		pod := podPlan{pod: testPod("a", "Job", annotated(batchv1.JobIndexFailureCountAnnotation, "1")), action: c.action}
		if _, got := jobFailure(job, []podPlan{pod, pod}); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
