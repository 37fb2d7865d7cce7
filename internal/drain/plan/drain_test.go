package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/kube/object"
)

var (
	errBusy   = errors.New("busy")
	accepted  = eviction.Result{Outcome: eviction.Accepted}
	exhausted = eviction.Result{Outcome: eviction.BudgetExhausted, Err: errBusy}
	// onCordon is the controller's drain, with --drain-on cordon.
	onCordon = Options{Mode: Unattended, Triggers: []Trigger{{}}}
)

func requestsOf(out Output) string {
	var all []string
	for _, r := range out.Requests {
		switch {
		case r.Verb == RecordEvent:
		case r.Pod != nil:
			all = append(all, string(r.Verb)+" "+r.Pod.Name)
		case len(r.Stopped) > 0:
			all = append(all, string(r.Verb)+" "+r.Stopped[0].Name)
		default:
			all = append(all, strings.TrimSpace(string(r.Verb)+" "+r.PVC.Name))
		}
	}
	return strings.Join(all, ", ")
}

// script is a drain that a test takes through its steps one by one.
type script struct {
	*testing.T
	Snapshot
	state    State
	now      time.Time
	out      Output
	inFlight []Request
	events   []string
}

// step wants exactly these requests, Events apart.
func (s *script) step(want string) *script {
	s.Helper()
	s.state, s.out = Step(s.state, s.Snapshot, s.now)
	s.Replies = nil
	for _, request := range s.out.Requests {
		if request.Verb == RecordEvent {
			s.events = append(s.events, request.Event.Reason)
		} else {
			s.inFlight = append(s.inFlight, request)
		}
	}
	if got := requestsOf(s.out); got != want {
		s.Fatalf("the requests are %q, want %q", got, want)
	}
	return s
}

// reply answers every request in flight.
func (s *script) reply(reply Reply) *script {
	for _, reply.Request = range s.inFlight {
		s.Replies = append(s.Replies, reply)
	}
	s.inFlight = nil
	return s
}

func (s *script) answer(result eviction.Result) *script { return s.reply(Reply{Eviction: result}) }

// read answers a live read with what the snapshot has.
func (s *script) read() *script { return s.reply(Reply{Live: s.Nodes[s.inFlight[0].Node]}) }

func (s *script) pods(pods ...*corev1.Pod) *script {
	s.Nodes["node1"] = NodeSnapshot{Node: s.Nodes["node1"].Node, Pods: pods}
	return s
}

func (s *script) node(changes ...nodeChange) *script {
	s.Nodes["node1"] = NodeSnapshot{Node: testNode("node1", changes...), Pods: s.Nodes["node1"].Pods}
	return s
}

func (s *script) budgets(all ...*policyv1.PodDisruptionBudget) *script {
	s.Budgets = all
	return s
}

// wakes wants the last step to have asked for the next after this long, and lets that time pass.
func (s *script) wakes(after time.Duration) *script {
	s.Helper()
	if !s.out.Wake.Equal(s.now.Add(after)) {
		s.Fatalf("it wakes at %v, want %s after %v", s.out.Wake, after, s.now)
	}
	s.now = s.out.Wake
	return s
}

func (s *script) shows(want ...string) *script {
	s.Helper()
	if got := linesOf(s.out.Progress[0].Items); !slices.Equal(got, want) {
		s.Fatalf("it shows\n%q, want\n%q", got, want)
	}
	return s
}

func (s *script) ends(want Outcome, unseen ...string) *script {
	s.Helper()
	var got []string
	for _, u := range s.out.Result.Unseen {
		got = append(got, u.Error)
	}
	if !s.out.Done || s.out.Result.Outcome() != want || !slices.Equal(got, unseen) {
		s.Fatalf("done is %t, with %+v; want that the node %s, with %q unseen", s.out.Done, s.out.Result, want, unseen)
	}
	return s
}

func (s *script) confirm() *script {
	s.Helper()
	return s.step("read node and pods").read().step("")
}

func (s *script) wantEvents(want string) {
	s.Helper()
	if got := strings.Join(s.events, " "); got != want {
		s.Fatalf("the Events are %q, want %q", got, want)
	}
}

func attached(volumes ...string) *Attachments {
	var a Attachments
	for _, volume := range volumes {
		a.Items = append(a.Items, &storagev1.VolumeAttachment{Spec: storagev1.VolumeAttachmentSpec{NodeName: "node1", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume}}})
	}
	return &a
}

type scriptCase struct {
	options Options
	play    func(*script)
}

func playAll(t *testing.T, cases map[string]scriptCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			c.play(&script{T: t, Snapshot: snapshotOf(testNode("node1")), state: NewState(c.options, "node1"), now: start})
		})
	}
}

func TestOrder(t *testing.T) {
	first, web, logs := replica("first", priority(1)), replica("web"), daemon("logs", priority(-1))
	playAll(t, map[string]scriptCase{
		"a wave starts only when the one before has gone": {play: func(s *script) {
			s.pods(first, web).step("evict first").shows("first garbage InOrder", "web garbage NotItsTurn: waits for its wave")
			s.answer(accepted).step("").shows("first garbage Terminating: is stopping", "web garbage NotItsTurn: waits for its wave")
			s.pods(web).step("evict web").answer(eviction.Result{Outcome: eviction.Gone}).pods().confirm()
			s.ends(IsDrained).shows("first garbage InOrder removed", "web garbage InOrder gone").wantEvents("DrainStarted DrainWave DrainWave Drained")
		}},
		"no pod goes before the snapshot shows the taint, and no daemon before it shows the record": {play: func(s *script) {
			s.pods(web, logs).step("taint").step("").reply(Reply{}).step("")
			s.node(tainted()).step("evict web").answer(accepted).pods(logs).step("taint logs").reply(Reply{}).step("")
			s.wakes(recheckDelay).step("taint logs").reply(Reply{}).node(tainted(logs)).step("evict logs")
			if s.answer(accepted).pods().confirm().ends(IsDrained); !slices.Equal(s.out.Result.Tainted, []string{"node1"}) {
				s.Errorf("%+v", s.out.Result)
			}
		}},
		"a taint that fails is tried again": {play: func(s *script) {
			s.pods(logs).step("taint logs").reply(Reply{Err: errBusy}).step("").wakes(errorDelay).step("taint logs")
			s.reply(Reply{Err: apierrors.NewUnauthorized("expired")}).step("").ends(IsNotDrained, "tainting: expired")
		}},
		"a pod on a dead node holds up no later wave": {play: func(s *script) {
			dead := replica("first", priority(1), deleted(0, 30))
			s.node(notReady).pods(dead, web).step("").wakes(kubeletDelay).step("evict web").answer(accepted).pods(dead).confirm().ends(IsNotDrained)
		}},
		"a pod that returns is not evicted again": {play: func(s *script) {
			s.pods(replica("a", toleratesAll)).step("evict a").answer(accepted).pods().step("").pods(replica("b", toleratesAll)).confirm()
			s.ends(IsNotDrained).shows("a garbage InOrder removed", "b stuck Returned: it came to the node in place of a pod that left, and is left alone")
		}},
		"a pod that may return is awaited for a while": {play: func(s *script) {
			s.pods(replica("a", toleratesAll)).step("evict a").answer(accepted).pods().step("").wakes(returnTime).confirm().ends(IsDrained)
		}},
		"a pod that was bound late is evicted": {play: func(s *script) {
			s.pods(web).step("evict web").answer(accepted).pods(replica("late")).step("evict late")
		}},
		"a pod that only the live read shows is not missed": {play: func(s *script) {
			s.step("read node and pods").reply(Reply{Live: NodeSnapshot{Node: testNode("node1"), Pods: []*corev1.Pod{web}}}).step("")
			s.wakes(errorDelay).pods(web).step("evict web")
		}},
		"a terminating pod is not asked again": {options: Options{GracePeriodSeconds: new(int64(-1))}, play: func(s *script) {
			s.pods(replica("a", deleted(time.Minute, 60))).step("")
		}},
		"unless that shortens its grace period": {options: Options{GracePeriodSeconds: new(int64(30))}, play: func(s *script) {
			s.pods(replica("long", deleted(time.Minute, 60)), replica("short", deleted(time.Second, 30))).step("evict long")
		}},
		"a queued node waits for the one before": {play: func(s *script) {
			s.state = NewState(Options{}, "node1", "node2")
			s.Nodes["node2"] = NodeSnapshot{Node: testNode("node2"), Pods: []*corev1.Pod{replica("queued", on("node2"))}}
			s.pods(web).step("evict web").answer(accepted).pods().step("read node and pods").read().step("evict queued")
		}},
	})
}

func TestBudgetsDuringADrain(t *testing.T) {
	db := replica("db", app("db"))
	playAll(t, map[string]scriptCase{
		"a refused pod is asked again as soon as its budget allows, and not before": {play: func(s *script) {
			s.pods(db).budgets(testBudget("db", 2, 1, 1)).step("evict db").answer(exhausted).step("")
			if s.shows("db garbage BudgetWait: waits its turn under budget default/db, which requires 1 healthy"); !s.out.Progress[0].Blocked {
				s.Error("it is not blocked")
			}
			s.budgets(testBudget("db", 3, 2, 2)).step("").budgets(testBudget("db", 3, 3, 2)).step("evict db")
		}},
		"it is asked once a minute all the same": {play: func(s *script) {
			s.pods(db).budgets(testBudget("db", 1, 1, 1)).step("evict db").answer(exhausted).step("").wakes(time.Minute).step("evict db")
			s.wantEvents("DrainStarted DrainWave DrainBlocked")
		}},
		"without sight of the budgets it is asked on a timer, and read first": {play: func(s *script) {
			s.BudgetsUnseen = true
			s.pods(db).step("evict db")
			for _, delay := range []time.Duration{time.Second / 2, time.Second, 2 * time.Second, 4 * time.Second, 5 * time.Second, 5 * time.Second} {
				if s.inFlight[0].SkipLookup {
					s.Fatal("the pod is not read first")
				}
				s.answer(exhausted).step("").shows("db garbage BudgetWait: waits for its disruption budget").wakes(delay).step("evict db")
			}
		}},
		"the server's Retry-After is honoured": {play: func(s *script) {
			s.pods(db).step("evict db").answer(eviction.Result{Outcome: eviction.Throttled, RetryAfter: time.Minute, Err: errBusy}).step("")
			s.shows("db garbage RequestFailed: busy").wakes(time.Minute).step("evict db")
		}},
		"no more evictions are in flight than the budget allows": {play: func(s *script) {
			s.pods(replica("a", app("db")), replica("b", app("db")), replica("c", app("db")), replica("web")).budgets(testBudget("db", 3, 3, 1))
			s.step("evict a, evict b, evict web").step("")
		}},
		"nor more than the limit": {play: func(s *script) {
			var pods []*corev1.Pod
			var want []string
			for i := range MaxRemovals + 1 {
				pods, want = append(pods, replica(fmt.Sprint(100+i))), append(want, fmt.Sprint("evict ", 100+i))
			}
			s.pods(pods...).step(strings.Join(want[:MaxRemovals], ", ")).step("").answer(accepted).step(want[MaxRemovals])
		}},
		"--force-after deletes a pod that its budget refused": {options: Options{ForceAfter: time.Second}, play: func(s *script) {
			s.pods(db).budgets(testBudget("db", 1, 1, 1)).step("evict db").answer(exhausted).step("").wakes(time.Second).step("delete db")
			s.answer(accepted).pods().confirm().shows("db garbage BudgetBypassed removed: deleted against its budget, after 1s")
		}},
		"--force-after does not delete a pod that a webhook refused": {options: Options{ForceAfter: time.Millisecond}, play: func(s *script) {
			s.pods(db).step("evict db").answer(eviction.Result{Outcome: eviction.Refused, Err: errBusy}).step("").wakes(firstRetry).step("evict db")
		}},
		"an unready pod that uses up the budget goes early, and no other": {play: func(s *script) {
			bystander := replica("bystander", unready, priority(-1))
			s.pods(db, replica("sick", app("db"), unready, priority(-1)), bystander).budgets(testBudget("db", 2, 1, 1))
			s.step("evict db").answer(exhausted).step("evict sick").answer(accepted).pods(db, bystander).step("")
			if got := line(s.out.Progress[0].Items[2]); got != "sick garbage GoesEarly removed: goes early: it is not ready, and uses up budget default/db, which an earlier pod needs" {
				s.Error(got)
			}
		}},
		"it does not go early for a disruption that the drain itself has used": {play: func(s *script) {
			sick := replica("sick", app("db"), unready, priority(-1))
			s.pods(replica("a", app("db")), db, sick).budgets(testBudget("db", 4, 3, 2)).step("evict a").answer(accepted)
			s.pods(db, sick).budgets(testBudget("db", 4, 2, 2)).step("evict db").answer(exhausted).step("")
		}},
	})
}

func TestHowADrainEnds(t *testing.T) {
	web, last := replica("web"), replica("last", priority(-1))
	playAll(t, map[string]scriptCase{
		"an uncordon stops it, and the taint is removed": {play: func(s *script) {
			if s.node(tainted(), uncordoned).pods(web).step("untaint"); s.out.Done {
				s.Fatal("it is done before the taint has gone")
			}
			s.shows("web garbage NotItsTurn skipped: its turn did not come", "node1 stuck NotCordoned: someone uncordoned it, so the drain has stopped")
			if s.reply(Reply{}).step("").ends(IsNotDrained); len(s.out.Result.Tainted) > 0 {
				s.Error("the node is said to be tainted")
			}
		}},
		"an uncordon that only the live read shows stops it too": {play: func(s *script) {
			s.step("read node and pods").reply(Reply{Live: NodeSnapshot{Node: testNode("node1", uncordoned)}}).step("untaint").reply(Reply{}).step("").ends(IsNotDrained)
		}},
		"a new node of the same name is not drained": {play: func(s *script) {
			s.pods(web).step("evict web").node(func(n *corev1.Node) { n.UID = "new" }).pods(last).step("").ends(IsNotDrained, "it does not exist any more, and a new node has its name")
		}},
		"no pod goes while the snapshot is out of date": {play: func(s *script) {
			s.Nodes["node1"] = NodeSnapshot{Node: testNode("node1"), Pods: []*corev1.Pod{web}, Err: errBusy}
			s.step("").wakes(errorDelay).pods(web).step("evict web")
		}},
		"a node that could not be read again is not called drained": {play: func(s *script) {
			s.step("read node and pods").reply(Reply{Err: errBusy}).step("")
			s.Stop = context.Canceled
			s.step("").ends(IsNotKnown, "looking again: busy").wantEvents("DrainStarted DrainIncomplete")
		}},
		"nor is one that was stopped before that": {play: func(s *script) {
			s.step("read node and pods").Stop = context.Canceled
			s.step("").ends(IsNotKnown, "stopped before the last look: context canceled")
		}},
		"a request that Ctrl-C cut short is not blamed on the pod": {play: func(s *script) {
			s.pods(web, last).step("evict web").answer(eviction.Result{Outcome: eviction.Failed, Err: context.Canceled}).Stop = context.Canceled
			s.step("").ends(IsNotDrained).shows("web garbage InOrder skipped: the drain ended first", "last garbage NotItsTurn skipped: its turn did not come")
		}},
		"it gives up when it may not evict": {play: func(s *script) {
			s.pods(web).step("evict web").answer(eviction.Result{Outcome: eviction.Denied, Err: errBusy}).step("").ends(IsNotDrained).shows("web stuck RequestDenied: busy")
		}},
	})
}

func TestAnUnattendedDrain(t *testing.T) {
	web := replica("web")
	refusesToEvict := func(live *corev1.Node) scriptCase {
		return scriptCase{onCordon, func(s *script) {
			s.pods(web).step("read node").reply(Reply{Live: NodeSnapshot{Node: live}}).step("").wakes(recheckDelay).step("read node")
		}}
	}
	playAll(t, map[string]scriptCase{
		"reads the node live before it evicts":         {onCordon, func(s *script) { s.pods(web).step("read node").step("").read().step("evict web") }},
		"does not evict if the trigger has gone":       refusesToEvict(testNode("node1", uncordoned)),
		"does not evict if the node has opted out":     refusesToEvict(testNode("node1", kept)),
		"does not evict if swab drain holds it":        refusesToEvict(testNode("node1", held)),
		"does not evict if the node has been replaced": refusesToEvict(testNode("node1", func(n *corev1.Node) { n.UID = types.UID("new") })),
		"does not evict if the node cannot be read": {onCordon, func(s *script) {
			if s.pods(web).step("read node").reply(Reply{Err: errBusy}).step(""); len(s.out.Warnings) != 1 {
				s.Errorf("the warnings are %+v", s.out.Warnings)
			}
		}},
		"only watches while it is paused": {onCordon, func(s *script) {
			s.Paused = true
			if p := s.pods(web).step("").out.Progress[0]; !p.Due || p.Blocked {
				s.Errorf("%+v", p)
			}
		}},
		"gives way to swab drain": {onCordon, func(s *script) {
			if s.node(held).pods(web).step("").ends(IsNotDrained); !errors.Is(s.out.Result.Stopped, ErrHeld) {
				s.Errorf("%+v", s.out.Result)
			}
		}},
		"keeps a pod that opted out, and gets past a bad annotation": {onCordon, func(s *script) {
			s.pods(replica("kept", annotated(object.KeepKey, "true")), replica("typo", priority("high"))).step("read node").read().step("evict typo")
			if len(s.out.Warnings) != 1 || s.out.Warnings[0].Pod.Name != "typo" {
				s.Errorf("the warnings are %+v", s.out.Warnings)
			}
		}},
		"waits for a pod that it may not remove": {onCordon, func(s *script) {
			if s.pods(testPod("bare", ""), replica("last", priority(-1))).step(""); s.out.Done || !s.out.Progress[0].Blocked {
				s.Errorf("%+v", s.out)
			}
		}},
	})
}

func TestVolumes(t *testing.T) {
	driver, user := daemon("driver", priority(-1)), daemon("user", withClaim("data"))
	const userStays = "user keep DaemonSetPod: a DaemonSet runs it, and it has no deletion priority"
	playAll(t, map[string]scriptCase{
		"a daemon waits until they have detached": {play: func(s *script) {
			s.Attachments = attached("pv")
			s.node(tainted(driver)).pods(driver).step("").shows("driver garbage VolumeAttached: waits for volumes to detach", "pv stuck VolumeAttached: is still attached")
			s.Attachments = attached()
			s.step("evict driver")
		}},
		"an ordinary pod does not wait": {play: func(s *script) {
			s.Attachments = attached("pv")
			s.pods(replica("web")).step("evict web")
		}},
		"the wait is bounded": {play: func(s *script) {
			s.Attachments = attached("pv")
			s.step("").wakes(DefaultVolumeTimeout).confirm().ends(IsNotDrained)
		}},
		"it can be turned off": {options: Options{SkipVolumes: true}, play: func(s *script) {
			s.Attachments = nil
			s.confirm().ends(IsDrained)
		}},
		"that of a pod which stays is not waited for, once its claim has been read": {play: func(s *script) {
			s.Attachments = attached("pv")
			s.node(tainted(driver)).pods(driver, user).step("read claim data").step("").reply(Reply{Volume: "pv"}).step("evict driver")
		}},
		"a claim that cannot be read leaves the volume unknown, and is read again": {play: func(s *script) {
			s.Attachments = attached("pv")
			s.pods(user).step("read claim data").reply(Reply{Err: errBusy}).step("")
			s.shows(userStays, "pv unknown VolumeAttached: is attached, perhaps for a pod that stays: finding the volumes of pod default/user: busy")
			s.wakes(recheckDelay).step("read claim data")
		}},
		"attachments that are out of date prove nothing": {play: func(s *script) {
			s.Attachments.Err = errBusy
			if s.confirm(); s.out.Done {
				s.Errorf("%+v", s.out.Result)
			}
		}},
	})
}

func TestNameInNodeStatus(t *testing.T) {
	for want, source := range map[string]corev1.PersistentVolumeSource{
		"kubernetes.io/csi/disk^7": {CSI: &corev1.CSIPersistentVolumeSource{Driver: "disk", VolumeHandle: "7"}},
		"pv":                       {NFS: &corev1.NFSVolumeSource{}},
		"":                         {ISCSI: &corev1.ISCSIPersistentVolumeSource{}},
	} {
		pv := &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{PersistentVolumeSource: source}}
		pv.Name = "pv"
		if got, err := NameInNodeStatus(pv); got != want || (err != nil) != (want == "") {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}
