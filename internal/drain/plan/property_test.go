package plan

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/kube/object"
)

var nodeNames = []string{"node1", "node2"}

// cluster stands in for the API server, the kubelets and the pods' controllers. Its objects are replaced, never changed.
type cluster struct {
	t       *rapid.T
	options Options
	now     time.Time
	nodes   map[string]*corev1.Node
	pods    map[types.UID]*corev1.Pod
	// replicas and minAvailable are by app. Only an app that has a budget is in them.
	replicas, minAvailable map[string]int32
	// mustGo has the priority of each pod that a drain has to remove.
	mustGo map[types.UID]int
	// later is what the cluster will do by itself, in any order.
	later []func()
}

// setUp is drawn once, so that the same cluster can be drained twice.
type setUp struct {
	Options Options
	Pods    []*corev1.Pod
	// Spare is how many disruptions each app's budget allows.
	Spare map[string]int32
}

func drawSetUp(t *rapid.T) setUp {
	s := setUp{
		Options: Options{Concurrency: rapid.IntRange(1, 2).Draw(t, "concurrency")},
		Spare:   map[string]int32{"a": rapid.Int32Range(1, 2).Draw(t, "spare"), "b": 1},
	}
	if rapid.Bool().Draw(t, "unattended") {
		s.Options.Mode, s.Options.Triggers = Unattended, []Trigger{{}}
	}
	for i := range rapid.IntRange(0, 10).Draw(t, "pods") {
		name, changes := fmt.Sprint("pod", i), []podChange{on(rapid.SampledFrom(nodeNames).Draw(t, "node"))}
		if rapid.Bool().Draw(t, "annotated") {
			changes = append(changes, priority(rapid.IntRange(-2, 2).Draw(t, "priority")))
		}
		switch kind := rapid.SampledFrom([]string{"a", "b", "no budget", "daemon", "daemon that returns"}).Draw(t, "kind"); kind {
		case "daemon that returns":
			changes = append(changes, toleratesAll)
			fallthrough
		case "daemon":
			pod := daemon(name, changes...)
			pod.OwnerReferences[0].UID = types.UID(name + "-owner")
			s.Pods = append(s.Pods, pod)
		default:
			s.Pods = append(s.Pods, replica(name, append(changes, app(kind))...))
		}
	}
	return s
}

func newCluster(t *rapid.T, s setUp) *cluster {
	c := &cluster{
		t: t, options: s.Options, now: start, nodes: map[string]*corev1.Node{}, pods: map[types.UID]*corev1.Pod{},
		replicas: map[string]int32{}, minAvailable: map[string]int32{}, mustGo: map[types.UID]int{},
	}
	for _, name := range nodeNames {
		c.nodes[name] = testNode(name)
	}
	for _, pod := range s.Pods {
		c.pods[pod.UID] = pod
		value, annotated := pod.Annotations[PriorityKey]
		if annotated || !ofDaemonSet(pod) {
			c.mustGo[pod.UID], _ = strconv.Atoi(value)
		}
		if app := pod.Labels["app"]; s.Spare[app] > 0 {
			c.replicas[app]++
			c.minAvailable[app] = max(c.replicas[app]-s.Spare[app], 0)
		}
	}
	return c
}

func (c *cluster) budget(app string) *policyv1.PodDisruptionBudget {
	var healthy int32
	for _, pod := range c.pods {
		if pod.Labels["app"] == app && !terminating(pod) {
			healthy++
		}
	}
	return testBudget(app, c.replicas[app], healthy, c.minAvailable[app])
}

func (c *cluster) read(node string) NodeSnapshot {
	seen := NodeSnapshot{Node: c.nodes[node]}
	for _, uid := range slices.Sorted(maps.Keys(c.pods)) {
		if c.pods[uid].Spec.NodeName == node {
			seen.Pods = append(seen.Pods, c.pods[uid])
		}
	}
	return seen
}

func (c *cluster) snapshot() Snapshot {
	s := Snapshot{Nodes: map[string]NodeSnapshot{}, Attachments: &Attachments{}}
	for _, name := range nodeNames {
		s.Nodes[name] = c.read(name)
	}
	for _, app := range slices.Sorted(maps.Keys(c.replicas)) {
		s.Budgets = append(s.Budgets, c.budget(app))
	}
	return s
}

func (c *cluster) serve(request Request) Reply {
	reply := Reply{Request: request, Live: c.read(request.Node)}
	switch request.Verb {
	case EvictPod, DeletePod:
		reply.Eviction = c.remove(request)
	case TaintNode:
		c.nodes[request.Node] = c.nodes[request.Node].DeepCopy()
		Taint(c.nodes[request.Node], request.Stopped...)
	}
	return reply
}

// remove checks the order and the budgets at the moment that they matter.
func (c *cluster) remove(request Request) eviction.Result {
	pod := c.pods[request.Pod.UID]
	if pod == nil || terminating(pod) {
		return eviction.Result{Outcome: eviction.Gone}
	}
	own, mustGo := c.mustGo[pod.UID]
	if !mustGo {
		c.t.Fatalf("%s was to stay", pod.Name)
	}
	for uid, higher := range c.mustGo {
		if other := c.pods[uid]; other != nil && other.Spec.NodeName == pod.Spec.NodeName && higher > own {
			c.t.Fatalf("%s is asked to go before %s has gone", pod.Name, other.Name)
		}
	}
	if app := pod.Labels["app"]; c.replicas[app] > 0 && c.budget(app).Status.DisruptionsAllowed == 0 {
		if request.Verb == DeletePod {
			c.t.Fatalf("%s is deleted against its budget", pod.Name)
		}
		return exhausted
	}
	stopping := pod.DeepCopy()
	stopping.DeletionTimestamp = &metav1.Time{Time: c.now.Add(30 * time.Second)}
	c.pods[pod.UID] = stopping
	next := pod.DeepCopy()
	next.Name, next.UID = pod.Name+"-next", pod.UID+"-next"
	c.later = append(c.later, func() {
		delete(c.pods, pod.UID)
		if ofDaemonSet(pod) && (len(pod.Spec.Tolerations) > 0 || !object.HasDrainTaint(c.nodes[pod.Spec.NodeName])) {
			c.pods[next.UID] = next
		}
	})
	if !ofDaemonSet(pod) {
		next.Spec.NodeName = "elsewhere"
		c.later = append(c.later, func() { c.pods[next.UID] = next })
	}
	return accepted
}

// drain steps only when something has happened or the step has asked for it, as the real loop does.
// If restartAt is not negative, the state and the replies are lost before that step.
func (c *cluster) drain(restartAt int) Result {
	state, life := NewState(c.options, nodeNames...), 0
	var replies []Reply
	for i := range 2000 {
		if i == restartAt {
			state, replies, life = NewState(c.options, nodeNames...), nil, life+1
		}
		snapshot := c.snapshot()
		snapshot.Replies, replies = replies, nil
		next, out := Step(state, snapshot, c.now)
		if _, again := Step(state, snapshot, c.now); !reflect.DeepEqual(out, again) {
			c.t.Fatalf("the same arguments gave %+v, and then %+v", out, again)
		}
		if state = next; out.Done {
			return out.Result
		}
		c.checkRequestsInFlight(state, snapshot, out)
		for _, request := range out.Requests {
			sentIn := life
			c.later = append(c.later, func() {
				reply := c.serve(request)
				c.later = append(c.later, func() {
					if sentIn == life {
						replies = append(replies, reply)
					}
				})
			})
		}
		switch {
		case len(c.later) > 0:
			j := rapid.IntRange(0, len(c.later)-1).Draw(c.t, "next")
			happen := c.later[j]
			c.later, c.now = slices.Delete(c.later, j, j+1), c.now.Add(10*time.Millisecond)
			happen()
		case out.Wake.After(c.now):
			c.now = out.Wake
		default:
			c.t.Fatalf("the drain waits for ever, with %+v", out.Progress)
		}
	}
	c.t.Fatal("the drain does not end")
	return Result{}
}

func (c *cluster) checkRequestsInFlight(state State, snapshot Snapshot, out Output) {
	for _, b := range snapshot.Budgets {
		inFlight := slices.DeleteFunc(slices.Collect(maps.Values(state.removing)), func(uid types.UID) bool { return uid != b.UID })
		asksMore := slices.ContainsFunc(out.Requests, func(r Request) bool { return r.Pod != nil && r.Pod.Labels["app"] == b.Name })
		if asksMore && len(inFlight) > int(cmp.Or(b.Status.DisruptionsAllowed, 1)) {
			c.t.Fatalf("%d evictions are in flight under a budget that allows %d", len(inFlight), b.Status.DisruptionsAllowed)
		}
	}
}

// left names what is on the nodes, and which of them are tainted.
func (c *cluster) left() (names []string) {
	for _, node := range nodeNames {
		names = append(names, fmt.Sprint(node, " tainted: ", object.HasDrainTaint(c.nodes[node])))
		for _, pod := range c.read(node).Pods {
			if _, mustGo := c.mustGo[pod.UID]; mustGo {
				c.t.Fatalf("%s is still there", pod.Name)
			}
			names = append(names, pod.Name)
		}
	}
	return names
}

func TestADrainKeepsOrderAndBudgetsAndEndsTheSameAfterARestart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSetUp(t)
		plain, restarted := newCluster(t, s), newCluster(t, s)
		for _, result := range []Result{plain.drain(-1), restarted.drain(rapid.IntRange(1, 80).Draw(t, "restart"))} {
			if !result.Drained() {
				t.Fatalf("it ends with %+v", result)
			}
		}
		if want, got := plain.left(), restarted.left(); !slices.Equal(want, got) {
			t.Fatalf("it leaves %q, and after a restart %q", want, got)
		}
	})
}
