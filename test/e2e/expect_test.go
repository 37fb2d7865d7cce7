//go:build linux

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/test/fixture"
)

const anyAge = "--min-age=0"

// findings maps a finding's name to "verdict reason", followed by the result if there is one.
type findings map[string]string

// expect compares all findings of one kind, so that one too many fails as well.
func expect(t *testing.T, r fixture.Report, kind string, want findings) {
	t.Helper()
	got := findings{}
	for _, f := range r.Findings {
		if f.Kind == kind {
			got[f.Name] += strings.TrimSpace(f.Verdict + " " + f.Reason + " " + f.Result)
		}
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" || r.Total(kind).Kind == "" {
		t.Errorf("%s findings (-want +got):\n%s\n%s%s", kind, diff, r.Stdout, r.Stderr)
	}
}

func expectExit(t *testing.T, r fixture.Report, want int) {
	t.Helper()
	if r.Code != want {
		t.Errorf("exit %d, want %d\n%s%s", r.Code, want, r.Stdout, r.Stderr)
	}
}

func expectText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("got %q, want it to contain %q", got, part)
		}
	}
}

// with gives a copy in which some findings differ. An empty value drops one.
func (f findings) with(changes findings) findings {
	changed := findings{}
	for _, source := range []findings{f, changes} {
		for name, value := range source {
			if changed[name] = value; value == "" {
				delete(changed, name)
			}
		}
	}
	return changed
}

// swept gives what a sweep reports where a scan reported f.
func (f findings) swept() findings {
	removed := findings{}
	for name, value := range f {
		if strings.HasPrefix(value, "garbage") {
			removed[name] = value + " removed"
		}
	}
	return f.with(removed)
}

// kept gives what is left of f after a sweep.
func (f findings) kept() findings {
	gone := findings{}
	for name, value := range f {
		if strings.HasPrefix(value, "garbage") {
			gone[name] = ""
		}
	}
	return f.with(gone)
}

type containerState struct {
	Name, ID string
	Running  bool
	Restarts int32
}

// watchLivePods gives a check that every container of these pods still runs, and has not been replaced.
// It needs the kubelet, and proves through a new pod that the kubelet has looked at the node since.
func watchLivePods(t *testing.T, n *fixture.Node, names ...string) (check func()) {
	t.Helper()
	describe := func() (states []containerState) {
		for _, name := range names {
			pod := n.AwaitPhase(name, corev1.PodRunning)
			ids := strings.Fields(n.Sh("crictl ps -q"))
			for _, status := range pod.Status.ContainerStatuses {
				_, id, _ := strings.Cut(status.ContainerID, "://")
				states = append(states, containerState{name + "/" + status.Name, id, slices.Contains(ids, id), status.RestartCount})
			}
		}
		return states
	}
	before := describe()
	if len(before) < len(names) || slices.ContainsFunc(before, func(c containerState) bool { return !c.Running }) {
		t.Errorf("not every container of %q runs to begin with: %+v", names, before)
	}
	return func() {
		t.Helper()
		n.Start(n.Pod("probe-" + fixture.NewID()[:6]))
		if diff := cmp.Diff(before, describe()); diff != "" {
			t.Errorf("live pods were disturbed:\n%s", diff)
		}
	}
}

// fileVerdicts is files to plant, and what a scan should make of them.
type fileVerdicts struct {
	n     *fixture.Node
	want  findings
	paths map[string]string
}

func newFileVerdicts(n *fixture.Node) *fileVerdicts {
	return &fileVerdicts{n: n, paths: map[string]string{}}
}

func (v *fileVerdicts) note(name, path, verdict string) {
	v.want, v.paths[path] = v.want.with(findings{name: verdict}), verdict
}

// sweep checks a scan, a sweep, and that exactly the garbage has gone.
func (v *fileVerdicts) sweep(t *testing.T, kind string, code int, flags ...string) fixture.Report {
	t.Helper()
	flags = append(flags, "--only="+kind)
	expect(t, v.n.Scan(flags...), kind, v.want)
	r := v.n.Sweep(flags...)
	expect(t, r, kind, v.want.swept())
	expectExit(t, r, code)
	for path, verdict := range v.paths {
		if v.n.Exists(path) == strings.HasPrefix(verdict, "garbage") {
			t.Errorf("%q is %q, and exists: %v", path, verdict, v.n.Exists(path))
		}
	}
	return r
}
