//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/swab-gc/swab/test/fixture"
)

func TestThingsThatChangeDuringAPass(t *testing.T) {
	n := startNode(t)
	n.Must(n.StopKubelet(t.Context()))
	plantPod := func(n *fixture.Node) (name, path string) {
		uid := fixture.NewUID()
		n.PlantCgroups(fixture.PodCgroup(uid))
		return "pod" + uid, fixture.PodCgroup(uid)
	}
	run := func(name string, test func(*testing.T, *fixture.Node)) {
		t.Run(name, func(t *testing.T) { test(t, n.For(t)) })
		expectExit(t, n.Sweep(anyAge), 0)
	}

	run("does not judge what is born after the API server answered", func(t *testing.T, n *fixture.Node) {
		flag := faultyAPI(t, n, func(_ int, w http.ResponseWriter, r *http.Request, pass http.Handler) {
			fixture.AnswerLate(w, r, pass, func() {
				n.PlantSandbox("newborn")
				plantPod(n)
			})
		})
		if r := n.Sweep(anyAge, flag); r.Code != 0 || len(r.Findings) > 0 {
			t.Errorf("exit %d: %s", r.Code, r.Stdout)
		}
	})
	run("does not remove a cgroup that a process has entered", func(t *testing.T, n *fixture.Node) {
		name, path := plantPod(n)
		var pid atomic.Value
		r := n.Sweep(anyAge, beforeRecheck(t, n, func() { pid.Store(n.Occupy(path)) }))
		expect(t, r, "cgroup", findings{name: "stuck ProcessesLeft"})
		if n.CgroupCopies(path) != len(n.Hierarchies()) {
			t.Error("some of its copies were removed")
		}
		n.Kill(fmt.Sprint(pid.Load()))
	})
	run("does not remove a sandbox that a process has entered", func(t *testing.T, n *fixture.Node) {
		id, _ := n.PlantSandbox("entered")
		var pid atomic.Value
		r := n.Sweep(anyAge, beforeRecheck(t, n, func() { pid.Store(enterNetwork(n, networkPin(n, id))) }))
		expect(t, r, "sandbox", findings{id: "stuck ProcessesLeft"})
		n.Kill(fmt.Sprint(pid.Load()))
	})
	run("does not remove from a node that has just opted out", func(t *testing.T, n *fixture.Node) {
		id, _ := n.PlantSandbox("reprieved")
		flag := faultyAPI(t, n, func(_ int, w http.ResponseWriter, r *http.Request, pass http.Handler) {
			markNode(t, n, `"true"`)
			pass.ServeHTTP(w, r)
		})
		expect(t, n.Sweep(anyAge, flag), "sandbox", findings{id: "garbage PodGone paused"})
		markNode(t, n, "null")
	})
	run("does not remove when the second look fails", func(t *testing.T, n *fixture.Node) {
		id, uid := n.PlantSandbox("rechecked")
		r := n.Sweep(anyAge, faultyAPI(t, n, func(nth int, w http.ResponseWriter, r *http.Request, pass http.Handler) {
			if nth == 1 {
				pass.ServeHTTP(w, r)
			} else {
				w.WriteHeader(http.StatusForbidden)
			}
		}))
		expect(t, r, "sandbox", findings{id: "unknown RecheckFailed"})
		expectExit(t, r, 1)
		if len(n.Sandboxes(uid)) != 1 {
			t.Error("the sandbox was removed")
		}
	})
	run("what someone else removed first is no failure", func(t *testing.T, n *fixture.Node) {
		id, _ := n.PlantSandbox("raced")
		r := n.Sweep(anyAge, "--only=sandbox", beforeRecheck(t, n, func() { n.Sh(`crictl rmp -f "$1"`, id) }))
		expect(t, r, "sandbox", findings{id: "garbage PodGone gone"})
		expectExit(t, r, 0)
	})
}
