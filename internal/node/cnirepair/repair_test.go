//go:build linux

package cnirepair

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/report"
)

func TestWhatTheCacheCanTell(t *testing.T) {
	const right, miswired, silent = "right", "miswired", "silent"
	const calico, bridge, damaged = `{"plugins": [{"type": "calico"}]}`, `{"plugins": [{"type": "bridge"}]}`, ""
	for description, test := range map[string]struct {
		expected Expected
		configs  map[string]string
		want     string
	}{
		"Calico under an older name":           {configs: map[string]string{"old": calico}, want: right},
		"another plugin under Calico's name":   {configs: map[string]string{"active": bridge}, want: miswired},
		"a second network beside Calico":       {configs: map[string]string{"a": bridge, "b": calico}, want: right},
		"a damaged entry might be Calico's":    {configs: map[string]string{"a": bridge, "b": damaged}, want: silent},
		"Multus might have delegated to it":    {configs: map[string]string{"m": `{"type": "multus-shim"}`}, want: silent},
		"no entry":                             {want: silent},
		"a named network, whatever its chain":  {expected: Expected{Network: "cilium"}, configs: map[string]string{"cilium": bridge}, want: right},
		"not the named network, though Calico": {expected: Expected{Network: "cilium"}, configs: map[string]string{"a": calico}, want: miswired},
	} {
		dir := t.TempDir()
		write := func(network, ifName, config string) {
			content, err := json.Marshal(cni.CacheEntry{Kind: "cniCacheV1", ContainerID: "id", Network: network, Interface: ifName, Config: []byte(config)})
			if config == damaged {
				content = nil
			}
			if err != nil || os.WriteFile(filepath.Join(dir, cni.CacheName(network, "id", ifName)), content, 0o600) != nil {
				t.Fatal("cannot write the entry")
			}
		}
		write("cni-loopback", "lo", `{"type": "loopback"}`)
		for network, config := range test.configs {
			write(network, "eth0", config)
		}
		found, err := test.expected.readWiring([]string{dir}, cni.Config{Name: "active"}, []string{"id"})
		if w := found["id"]; err != nil || w.right != (test.want == right) || w.known() == (test.want == silent) {
			t.Errorf("%s: got %+v, %v; want %s", description, w, err, test.want)
		}
	}
}

var cniReady = time.Unix(1000, 0)

func situationOf(subjects ...subject) situation {
	return situation{provider: provider{pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "cni"}}, readySince: cniReady}, subjects: subjects}
}

func podIn(sandbox string, w wiring) subject {
	return subject{
		pod:     &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: sandbox, UID: "pod", OwnerReferences: []metav1.OwnerReference{{Controller: new(true)}}}},
		sandbox: cri.Sandbox{ID: sandbox, Created: cniReady.Add(-time.Minute)}, cached: w,
	}
}

func TestAnnotationsServeOnlyWhereTheyAreSure(t *testing.T) {
	unannotated, newer, oldCalico := podIn("a", wiring{}), podIn("a", wiring{}), podIn("a", wiring{})
	newer.sandbox.Created = cniReady
	oldCalico.pod.Annotations = map[string]string{calicoAddress: "10.0.0.1/32"}
	s := situationOf()
	s.provider.annotates = true
	own, optedOut := s, s
	own.ownPodUID, optedOut.nodeOptedOut = "pod", true
	for description, test := range map[string]struct{ got, want report.Verdict }{
		"missing":                      {s.judge(unannotated).Verdict, report.Garbage},
		"the cache knows better":       {s.judge(podIn("a", wiring{right: true})).Verdict, ""},
		"newer than the CNI":           {s.judge(newer).Verdict, ""},
		"before Calico wrote the id":   {s.judge(oldCalico).Verdict, ""},
		"etcd":                         {situationOf().judge(unannotated).Verdict, report.Unknown},
		"the agent's own pod":          {own.judge(unannotated).Verdict, report.Keep},
		"on a node that has opted out": {optedOut.judge(unannotated).Verdict, report.Keep},
	} {
		if test.got != test.want {
			t.Errorf("%s: got %q, want %q", description, test.got, test.want)
		}
	}
}

func TestEpisode(t *testing.T) {
	bad, good := wiring{fault: "x"}, wiring{right: true}
	a, b, c := podIn("a", bad), podIn("b", bad), podIn("c", good)
	now := time.Unix(2000, 0)
	first := episode{}.before(situationOf(a, b, c), a, now)

	if e := first.advance(situationOf(b, c)); e.Proven || e.nextRepair(time.Second) != now.Add(canaryWait) {
		t.Errorf("an old well-wired pod proves nothing, but got %+v", e)
	}
	proven := first.advance(situationOf(b, c, podIn("new", good)))
	if !proven.Proven || proven.nextRepair(time.Second) != now.Add(time.Second) {
		t.Errorf("after a well-wired replacement got %+v", proven)
	}
	if e := first.advance(situationOf(c)); !e.started() {
		t.Error("the episode ended before any replacement was seen, so a late and miswired one would start a loop")
	}
	halted := proven.advance(situationOf(b, podIn("new", good), podIn("newer", bad)))
	if halted.Halted != "/newer" || halted.advance(situationOf(b, podIn("new", good))).Halted == "" {
		t.Errorf("a halt must last when its cause has merely gone, but got %+v", halted)
	}
	if e := halted.advance(situationOf(b, podIn("newest", good))); e.Halted != "" || e.Proven {
		t.Errorf("a well-wired new pod starts repair over with one pod, but got %+v", e)
	}
	replaced := situationOf(b)
	replaced.provider.pod.UID = "upgraded"
	if e := halted.advance(replaced); e.Halted != "" {
		t.Errorf("a new CNI pod gets a new try, but got %+v", e)
	}
}

func TestAWorkloadThatIsAlwaysMiswiredIsGivenUpOn(t *testing.T) {
	var e episode
	repairs := 0
	for round := range 5 {
		odd, replacement := podIn(fmt.Sprint("odd", round), wiring{fault: "x"}), podIn(fmt.Sprint("odd", round+1), wiring{fault: "x"})
		if e.Halted == "" && !e.hopeless(odd.pod) {
			repairs++
			e = e.before(situationOf(odd), odd, cniReady).advance(situationOf(replacement))
		}
		healthy := podIn(fmt.Sprint("cron", round), wiring{right: true})
		healthy.pod.OwnerReferences = nil
		e = e.advance(situationOf(replacement, healthy))
	}
	if repairs != 2 || e.Halted != "" {
		t.Errorf("%d repairs, and then %+v; want 2, and no halt for the others", repairs, e)
	}
}
