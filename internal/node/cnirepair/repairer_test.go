package cnirepair

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

var errTest = errors.New("it failed")

// fakeNode has a ready Calico, and the pods a and b, which lack its annotations.
type fakeNode struct {
	Repairer
	// watched and listed are read first, and snapshot second.
	watched                          []corev1.Pod
	listed                           []state.Sandbox
	snapshot                         state.Snapshot
	setup                            cni.Setup
	connectErr, listErr, snapshotErr error
	reply                            eviction.Result

	snapshots    int
	requests     []string
	requestTimes []time.Time
}

func newFakeNode(t *testing.T) *fakeNode {
	a, b := podIn("a", bad), podIn("b", bad)
	n := &fakeNode{
		watched: []corev1.Pod{calicoPod(), *a.pod, *b.pod}, listed: []state.Sandbox{podIn("cni", good).sandbox, a.sandbox, b.sandbox},
		setup: cni.Setup{Active: cni.Config{Type: "calico", Datastore: "kubernetes"}, Configs: []cni.Config{chain("calico")}},
		reply: eviction.Result{Outcome: eviction.Accepted},
	}
	n.snapshot = state.Snapshot{Node: &corev1.Node{}, Pods: slices.Clone(n.watched), Runtime: state.Inventory{Sandboxes: slices.Clone(n.listed)}}
	n.Repairer = Repairer{
		Options: Options{Mode: Evict, Interval: time.Second}, HistoryFile: filepath.Join(t.TempDir(), "history"),
		Connect: func(context.Context) (Node, error) { return n, n.connectErr },
		MayAct:  func(*corev1.Node) bool { return true }, Publish: func(context.Context, Status) {},
	}
	return n
}

func (n *fakeNode) Sandboxes(context.Context) ([]state.Sandbox, error) {
	return slices.Clone(n.listed), n.listErr
}
func (n *fakeNode) CNI(context.Context, cni.Dirs) cni.Setup { return n.setup }
func (*fakeNode) Close()                                    {}

func (n *fakeNode) Snapshot(context.Context) (state.Snapshot, error) {
	n.snapshots++
	return n.snapshot, n.snapshotErr
}

func (n *fakeNode) RemovePod(_ context.Context, pod *corev1.Pod, ignoreBudget bool) eviction.Result {
	request := map[bool]string{false: "evict ", true: "delete "}[ignoreBudget] + pod.Name
	if stored, err := loadHistory(n.HistoryFile); err != nil || !stored.started() {
		request += " before the history was stored"
	}
	n.requests, n.requestTimes = append(n.requests, request), append(n.requestTimes, time.Now())
	return n.reply
}

func describe(status Status, err error) string {
	if err != nil {
		return "error"
	}
	var parts []string
	for f := range status.Report.All() {
		parts = append(parts, strings.TrimPrefix(f.Name, "default/")+": "+outcome(f))
	}
	return status.Waiting + strings.Join(parts, ", ")
}

func TestReconcile(t *testing.T) {
	const reported = "a: garbage Miswired, b: garbage Miswired"
	const oneRemoved = "a: garbage Miswired removed, b: garbage Miswired deferred"
	annotations := map[string]string{calicoAddress: "x"}
	store := func(n *fakeNode, content string) {
		if err := os.WriteFile(n.HistoryFile, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for name, test := range map[string]struct {
		setUp         func(*fakeNode)
		want, request string
	}{
		"evicts one pod":                                       {func(*fakeNode) {}, oneRemoved, "evict a"},
		"deletes one pod":                                      {func(n *fakeNode) { n.Mode = Delete }, oneRemoved, "delete a"},
		"reports a refusal":                                    {func(n *fakeNode) { n.reply = eviction.Result{Outcome: eviction.Refused, Err: errTest} }, "a: garbage Miswired failed, b: garbage Miswired deferred", "evict a"},
		"does not act in the mode report":                      {func(n *fakeNode) { n.Mode = Report }, reported, ""},
		"does not act when the agent forbids it":               {func(n *fakeNode) { n.MayAct = func(*corev1.Node) bool { return false } }, reported, ""},
		"does not act on a node that opted out":                {func(n *fakeNode) { n.snapshot.Node.Labels = keepMark }, "a: garbage Miswired paused, b: garbage Miswired paused", ""},
		"does not act without a pod of the CNI":                {func(n *fakeNode) { n.watched = n.watched[1:] }, "", ""},
		"does not act before the CNI is ready":                 {func(n *fakeNode) { n.watched[0] = calicoPod(notReady) }, "the CNI's pod to be ready", ""},
		"does not trust the watch that it is ready":            {func(n *fakeNode) { n.snapshot.Pods[0] = calicoPod(notReady) }, "the CNI's pod to be ready", ""},
		"does not trust a status from before a reboot":         {func(n *fakeNode) { n.listed[0].Created = cniReady.Add(time.Second) }, "the CNI's pod to run", ""},
		"does not act while the runtime uses another CNI":      {func(n *fakeNode) { n.setup.Active.Type = "bridge" }, "the runtime to use Calico", ""},
		"does not trust the watch about a pod":                 {func(n *fakeNode) { n.snapshot.Pods[1].Annotations = annotations }, "b: garbage Miswired removed", "evict b"},
		"does not go by a sandbox that has just stopped":       {func(n *fakeNode) { n.snapshot.Runtime.Sandboxes[1].Ready = false }, "b: garbage Miswired removed", "evict b"},
		"does not act after a restart that finds a bad canary": {func(n *fakeNode) { store(n, `{"cniPod":"cni","sandboxes":["b"]}`) }, "a: stuck RepairHalted, b: stuck RepairHalted", ""},
		"does not act without the node":                        {func(n *fakeNode) { n.connectErr = errTest }, "error", ""},
		"does not act without the runtime":                     {func(n *fakeNode) { n.listErr = errTest }, "error", ""},
		"does not act without the API server":                  {func(n *fakeNode) { n.snapshotErr = errTest }, "error", ""},
		"does not act without the CNI configuration":           {func(n *fakeNode) { n.setup.ActiveErr = errTest }, "error", ""},
		"does not act without the CNI cache":                   {func(n *fakeNode) { n.setup.CacheDirs = []string{n.HistoryFile + "-missing"} }, "error", ""},
		"does not act if it cannot read its history":           {func(n *fakeNode) { store(n, "{") }, "error", ""},
		"does not act if it cannot store its history":          {func(n *fakeNode) { n.HistoryFile += "/missing/history" }, "error", ""},
	} {
		n := newFakeNode(t)
		test.setUp(n)
		if got := describe(n.reconcile(t.Context(), n.watched)); got != test.want || strings.Join(n.requests, ", ") != test.request {
			t.Errorf("%s: got %q after %q, want %q after %q", name, got, n.requests, test.want, test.request)
		}
	}
}

func TestDoesNotAskTheAPIServerWhileAllIsWell(t *testing.T) {
	n := newFakeNode(t)
	n.watched = n.watched[:2]
	n.watched[1].Annotations = map[string]string{calicoAddress: "x"}
	status, err := n.reconcile(t.Context(), n.watched)
	if err != nil || n.snapshots != 0 || !slices.Equal(status.Report.Examined, []report.Examined{{Kind: Kind, Healthy: 1}}) {
		t.Errorf("got %+v, %v after %d snapshots", status, err, n.snapshots)
	}
}

// wire writes the cache entry of a pod's sandbox, which began at the given time. The pod is added if it is new.
func (n *fakeNode) wire(t *testing.T, name string, created time.Time, plugins ...string) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("a node's files are read only on Linux")
	}
	if p := podIn(name, wiring{}); !slices.ContainsFunc(n.listed, func(s state.Sandbox) bool { return s.ID == name }) {
		p.sandbox.Created = created
		n.watched, n.listed = append(n.watched, *p.pod), append(n.listed, p.sandbox)
	}
	n.snapshot.Pods, n.snapshot.Runtime.Sandboxes, n.setup.CacheDirs = n.watched, n.listed, []string{filepath.Dir(n.HistoryFile)}
	config, configErr := json.Marshal(chain(plugins...))
	entry, entryErr := json.Marshal(cni.CacheEntry{Kind: "cniCacheV1", ContainerID: name, Network: plugins[0], Interface: "eth0", Config: config})
	if err := errors.Join(configErr, entryErr, os.WriteFile(filepath.Join(n.setup.CacheDirs[0], cni.CacheName(plugins[0], name, "eth0")), entry, 0o600)); err != nil {
		t.Fatal(err)
	}
}

func TestDoesNotEvictForACNIThatWasOnlyDetected(t *testing.T) {
	n := newFakeNode(t)
	n.watched[0], n.setup.Active = daemon("k8s-app", "cilium"), chain("cilium-cni")
	n.wire(t, "a", time.Time{}, "bridge")
	n.wire(t, "b", time.Time{}, "cilium-cni")
	if got := describe(n.reconcile(t.Context(), n.watched)); got != "a: garbage Miswired" || len(n.requests) > 0 {
		t.Errorf("got %q after %q", got, n.requests)
	}
	n.Expected.Plugins = []string{"cilium-cni"}
	if got := describe(n.reconcile(t.Context(), n.watched)); got != "a: garbage Miswired removed" {
		t.Errorf("with the flag, got %q", got)
	}
}

// If the plugin fails, no replacement starts, and waiting out each canary would in the end evict every pod.
func TestAPluginWithoutAPodMustWorkBeforeEachEviction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeNode(t)
		n.Expected.Plugins, n.setup.Active = []string{"mine"}, chain("calico", "mine")
		expect := func(when string, requests int, waiting bool) {
			t.Helper()
			time.Sleep(time.Hour)
			if status, err := n.reconcile(t.Context(), n.watched); err != nil || len(n.requests) != requests || strings.HasPrefix(status.Waiting, "a new pod") != waiting {
				t.Errorf("%s: got %q after %q", when, describe(status, err), n.requests)
			}
		}
		n.wire(t, "a", time.Time{}, "calico")
		n.wire(t, "b", time.Time{}, "calico")
		n.wire(t, "older", cniReady.Add(-time.Hour), "calico", "mine")
		expect("with proof only from before the miswired pods", 0, true)
		n.wire(t, "newer", time.Now(), "calico", "mine")
		expect("with a newer pod", 1, false)
		expect("while no replacement starts", 1, true)
		n.wire(t, "replacement", time.Now(), "calico", "mine")
		expect("once one has", 2, false)
	})
}

func TestPollsForAPluginOnceARepairIsOver(t *testing.T) {
	n := newFakeNode(t)
	n.watched, n.setup.Configs = []corev1.Pod{calicoPod(), daemon("k8s-app", "istio-cni-node")}, []cni.Config{chain("istio-cni")}
	n.wire(t, "new", cniReady, "calico")
	if err := (history{CNIPod: "cni", Sandboxes: []string{"old"}}).store(n.HistoryFile); err != nil {
		t.Fatal(err)
	}
	if status, err := n.reconcile(t.Context(), n.watched); err != nil || status.Waiting != "the runtime to use Istio" || status.requeueAfter != pollInterval {
		t.Errorf("got %+v, %v", status, err)
	}
}

func TestDoesNotAskTheAPIServerAboutAPodThatChoseItsNetwork(t *testing.T) {
	n := newFakeNode(t)
	n.watched = n.watched[:2]
	n.watched[1].Annotations = map[string]string{multusDefaultNetwork: "other"}
	if got := describe(n.reconcile(t.Context(), n.watched)); got != "a: keep OwnNetwork" || n.snapshots != 0 {
		t.Errorf("got %q after %d snapshots", got, n.snapshots)
	}
}

// runFor runs the repairer after one change, in a synctest bubble.
func (n *fakeNode) runFor(t *testing.T, length time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), length)
	defer cancel()
	changed := make(chan struct{}, 1)
	changed <- struct{}{}
	n.Run(ctx, func() []corev1.Pod { return n.watched }, changed, nil)
}

func TestPaceOfRequests(t *testing.T) {
	for name, test := range map[string]struct {
		reply eviction.Result
		pods  int
		want  string
	}{
		"waits for the canary":                                {eviction.Result{Outcome: eviction.Accepted}, 1, "a 0s, a 1m0s, a 2m0s, a 3m0s"},
		"backs off from a budget":                             {eviction.Result{Outcome: eviction.BudgetExhausted, Err: errTest}, 1, "a 0s, a 2s, a 6s, a 14s, a 30s, a 1m2s, a 2m2s, a 3m2s"},
		"heeds Retry-After, and tries the next pod meanwhile": {eviction.Result{Outcome: eviction.Throttled, Err: errTest, RetryAfter: 100 * time.Second}, 2, "a 0s, b 1s, a 1m40s, b 1m41s"},
		"counts a request without an answer as a repair":      {eviction.Result{Outcome: eviction.Failed, Err: errTest}, 2, "a 0s, b 1m0s, a 2m0s, b 3m0s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			n, started := newFakeNode(t), time.Now()
			n.reply, n.snapshot.Pods = test.reply, n.snapshot.Pods[:1+test.pods]
			n.runFor(t, 190*time.Second)
			var got []string
			for i, request := range n.requests {
				got = append(got, fmt.Sprintf("%s %s", strings.TrimPrefix(request, "evict "), n.requestTimes[i].Sub(started)))
			}
			if strings.Join(got, ", ") != test.want {
				t.Errorf("%s: got %q, want %q", name, got, test.want)
			}
		})
	}
}

func TestPaceOfPolling(t *testing.T) {
	for name, test := range map[string]struct {
		setUp func(*fakeNode)
		want  int
	}{
		"every 2 s for five minutes, and then every 10":        {func(n *fakeNode) { n.setup.Active.Type = "bridge" }, 151 + 30},
		"not at all if Calico's plugin is in no configuration": {func(n *fakeNode) { n.setup = cni.Setup{Active: chain("aws-cni")} }, 1},
		"not at all for a pod that the node lacks":             {func(n *fakeNode) { n.Expected = cilium }, 1},
		"every 10 s after an error":                            {func(n *fakeNode) { n.connectErr = errTest }, 61},
		"not at all with nothing to do":                        {func(n *fakeNode) { n.Mode = Report }, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			n, got := newFakeNode(t), 0
			test.setUp(n)
			n.Publish = func(context.Context, Status) { got++ }
			if n.runFor(t, 605*time.Second); got != test.want {
				t.Errorf("%s: %d reconciles, want %d", name, got, test.want)
			}
		})
	}
}
