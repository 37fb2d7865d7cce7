package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// deployed is a pod of the Deployment web.
func deployed(name string, changes ...podChange) *corev1.Pod {
	pod := replica(name, append([]podChange{app("web"), labelled(appsv1.DefaultDeploymentUniqueLabelKey, "5d")}, changes...)...)
	pod.OwnerReferences[0].Name = "web-5d"
	return pod
}

// scaling has a Deployment of one replica. The node spare is in service.
func scaling(pods ...*corev1.Pod) Scaling {
	one := new(int32(1))
	return Scaling{Deployment: &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: one}}, Scalable: scalable(Deployments, Counts{Replicas: one}), Pods: pods, InService: map[string]bool{"spare": true}}
}

func raised(pods ...*corev1.Pod) Reply {
	w := scaling(pods...)
	w.Scalable.Raise("node1", 1, start)
	w.Deployment.Spec.Replicas = w.Scalable.Spec.Replicas
	return Reply{Scaling: w}
}

func minAvailable(amount intstr.IntOrString, expected, desired int32) *policyv1.PodDisruptionBudget {
	b := testBudget("web", expected, expected, desired)
	b.Spec.MinAvailable = &amount
	return b
}

func TestWhatAPlanSaysOfASurge(t *testing.T) {
	old, surge := deployed("old"), Options{Surge: true}
	with := func(change func(*Scaling)) Scaling { w := scaling(old); change(&w); return w }
	claim := func(mode corev1.PersistentVolumeAccessMode) Scaling {
		return with(func(w *Scaling) {
			w.Claims = []*corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{AccessModes: []corev1.PersistentVolumeAccessMode{mode}}}}
		})
	}
	recreate := with(func(w *Scaling) { w.Deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType })
	noSurge := with(func(w *Scaling) {
		w.Deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromString("0%"))}
	})
	bothHere := recreate
	bothHere.Pods = []*corev1.Pod{old, deployed("other")}
	two := scaling(old, deployed("other", on("spare")))
	const surges, plain, refused = "evict Surges goes once deployment default/web has started a new pod on another node", "evict InOrder", "refuse SurgeRefused "
	for name, c := range map[string]struct {
		options Options
		pod     *corev1.Pod
		scaling Scaling
		budget  *policyv1.PodDisruptionBudget
		want    string
	}{
		"the only replica":                  {surge, old, scaling(old), nil, surges},
		"by its annotation":                 {Options{}, deployed("old", annotated(SurgeKey, "true")), scaling(old), nil, surges},
		"by a rule":                         {Options{Rules: Rules{{Action: SurgeFirst}}}, old, scaling(old), nil, surges},
		"not unasked":                       {Options{}, old, scaling(old), nil, plain},
		"not against its annotation":        {Options{Surge: true, Rules: Rules{{Action: SurgeFirst}}}, deployed("old", annotated(SurgeKey, "false")), recreate, nil, plain},
		"not against a rule":                {Options{Surge: true, Rules: Rules{{Action: Evict}}}, old, recreate, nil, plain},
		"not if it is down already":         {surge, deployed("old", unready), scaling(old), nil, plain},
		"not with a replica elsewhere":      {surge, old, two, nil, plain},
		"unless that is being drained too":  {surge, old, scaling(old, deployed("other", on("cordoned"))), nil, surges},
		"or a budget requires both":         {surge, old, two, minAvailable(intstr.FromInt32(2), 2, 2), surges},
		"no refusal if a budget keeps one":  {surge, old, bothHere, minAvailable(intstr.FromInt32(1), 2, 1), plain},
		"which one that is shared does not": {surge, old, scaling(old), minAvailable(intstr.FromInt32(1), 2, 1), surges},
		"not a plain ReplicaSet":            {surge, replica("old"), scaling(), nil, plain},
		"without the flag it is suggested":  {Options{}, old, two, minAvailable(intstr.FromInt32(1), 1, 1), "relax the budget, or pass --surge"},
		"Recreate":                          {surge, old, recreate, nil, refused + "Deployment default/web cannot surge, because its strategy Recreate forbids a second copy"},
		"maxSurge 0":                        {surge, old, noSurge, nil, "its maxSurge of 0 forbids a second copy"},
		"a claim for one node":              {surge, old, claim(corev1.ReadWriteOnce), nil, "only one node at a time can use its claim data"},
		"a claim for many":                  {surge, old, claim(corev1.ReadWriteMany), nil, surges},
		"a StatefulSet":                     {surge, testPod("old", "StatefulSet"), Scaling{}, nil, "each of its pods has an identity of its own"},
		"a budget that grows with the pods": {surge, old, scaling(old), minAvailable(intstr.FromString("80%"), 1, 1), "would allow no eviction with one more replica either"},
		"one that does not grow as fast":    {surge, old, scaling(old), minAvailable(intstr.FromString("50%"), 1, 1), surges},
	} {
		w := world{options: c.options, pods: []*corev1.Pod{c.pod}, scaling: c.scaling}
		if c.budget != nil {
			w.budgets = append(w.budgets, c.budget)
		}
		item := w.forecast().Items[0]
		if got := strings.TrimSpace(string(item.Action) + " " + string(item.Reason) + " " + item.Message); !strings.HasSuffix(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestASurge(t *testing.T) {
	old, fresh, surge := deployed("old"), deployed("new", on("spare")), Options{Surge: true}
	begin := func(s *script) *script {
		return s.pods(old).step("read scaling").reply(Reply{Scaling: scaling(old)}).step("raise").reply(Reply{}).step("").wakes(surgeInterval).step("read scaling")
	}
	again := func(s *script) *script { return s.wakes(surgeInterval).step("read scaling") }
	playAll(t, map[string]scriptCase{
		"the old pod goes after the new one is available, and the count comes down after that": {surge, func(s *script) {
			begin(s).reply(raised(old, deployed("new", unschedulable))).step("")
			s.shows("old garbage Surges: waits for the new pod of deployment default/web to be available; the replacement new is Pending: no room")
			again(s).reply(raised(old, deployed("new"))).step("")
			again(s).reply(raised(old, fresh)).step("evict old").answer(accepted).pods(deployed("old", deleted(time.Minute, 60))).step("")
			s.pods().step("restore").step("").reply(Reply{}).confirm().ends(IsDrained).shows("old garbage Surges removed: went after a new pod was available")
			if left := s.state.Surges(); len(left) > 0 {
				s.Errorf("%v", left)
			}
		}},
		"available means ready for minReadySeconds": {surge, func(s *script) {
			young, reply := fresh.DeepCopy(), raised()
			young.Status.Conditions[0].LastTransitionTime.Time = start
			reply.Scaling.Pods, reply.Scaling.Deployment.Spec.MinReadySeconds = []*corev1.Pod{old, young}, 2
			begin(s).reply(reply).step("").wakes(time.Second).step("read scaling, evict old")
		}},
		"whatever other pod is available": {surge, func(s *script) {
			young, reply := fresh.DeepCopy(), raised()
			young.Status.Conditions[0].LastTransitionTime.Time = start
			reply.Scaling.Pods, reply.Scaling.Deployment.Spec.MinReadySeconds = []*corev1.Pod{old, deployed("other", on("spare")), young}, 2
			begin(s).reply(reply).step("").wakes(time.Second).step("read scaling, evict old")
		}},
		"it waits for the budget to count the new pod": {surge, func(s *script) {
			begin(s.budgets(minAvailable(intstr.FromInt32(1), 1, 1))).reply(raised(old, fresh)).step("").budgets(minAvailable(intstr.FromInt32(1), 2, 1)).step("evict old")
		}},
		"a new pod that does not start leaves the old one running": {Options{Surge: true, SurgeTimeout: surgeInterval}, func(s *script) {
			begin(s).reply(raised(old, deployed("new", on("spare"), unready))).step("restore").reply(Reply{}).step("").ends(IsNotDrained)
			s.shows("old stuck SurgeFailed: it stays, because deployment default/web had no new pod available on another node within 1s: pod new is not Ready")
		}},
		"so does a count that someone has put back": {surge, func(s *script) {
			begin(s).reply(Reply{Scaling: scaling(old)}).step("restore").reply(Reply{}).step("").ends(IsNotDrained)
			s.shows("old stuck SurgeFailed: it stays, because someone else has changed the count of deployment default/web during the surge")
		}},
		"and one that may not be raised": {surge, func(s *script) {
			s.pods(old).step("read scaling").reply(Reply{Scaling: scaling(old)}).step("raise").reply(Reply{Err: apierrors.NewUnauthorized("no")}).step("restore").reply(Reply{}).step("").ends(IsNotDrained)
		}},
		"the surge of a killed drain is carried on": {surge, func(s *script) {
			s.pods(old).step("read scaling").reply(raised(old, fresh)).step("evict old").answer(accepted).pods().step("restore")
		}},
		"an old read lets no pod go": {surge, func(s *script) {
			s.Paused = true
			s.pods(old).step("read scaling").reply(Reply{Scaling: scaling(old, fresh)}).step("")
			s.Paused, s.now = false, s.now.Add(time.Minute)
			s.step("read scaling").reply(Reply{Scaling: scaling(old, fresh)}).step("evict old")
		}},
		"Ctrl-C leaves the count to the caller until it is known to be back": {surge, func(s *script) {
			begin(s).Stop = errBusy
			if s.step("restore").ends(IsNotDrained); !slices.Equal(s.state.Surges(), []Surge{{Target{Deployments, "default", "web"}, "node1"}}) {
				s.Errorf("%v", s.state.Surges())
			}
		}},
		"the controller surges for a pod that someone else evicts": {Options{Mode: Unattended, Triggers: onCordon.Triggers, OnlyAnnotated: true, Surge: true}, func(s *script) {
			s.pods(old).step("read scaling").reply(Reply{Scaling: scaling(old)}).step("read node").read().step("raise").reply(Reply{}).step("")
			again(s).reply(raised(old, fresh)).step("").pods().step("restore")
		}},
		"and leaves its surge to a swab drain that takes over": {Options{Mode: Unattended, Triggers: onCordon.Triggers, Surge: true}, func(s *script) {
			if s.pods(old).step("read scaling").reply(raised(old)).step("").node(held).step(""); len(s.state.Surges()) > 0 {
				s.Errorf("%v", s.state.Surges())
			}
		}},
	})
}
