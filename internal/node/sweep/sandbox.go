//go:build linux

package sweep

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/report"
)

const (
	reasonSuperseded report.Reason = "Superseded"
	reasonNoIdentity report.Reason = "NoIdentity"
)

var sandboxKind = kind{name: "sandbox", risky: true, releasesOthers: true, list: listSandboxes}

// listSandboxes puts the oldest first, so that a capped pass takes those.
func listSandboxes(ctx context.Context, p *pass) ([]candidate, error) {
	sandboxes, err := p.node.Sandboxes(ctx)
	slices.SortFunc(sandboxes, func(a, b cri.Sandbox) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	candidates := make([]candidate, len(sandboxes))
	for i, s := range sandboxes {
		candidates[i] = sandbox{Sandbox: s}
	}
	return candidates, err
}

// sandbox is a candidate and, once observed, its own evidence.
type sandbox struct {
	cri.Sandbox
	gone bool
	// containers were read just now. The witnesses' may be a moment older.
	containers []cri.Container
	// processes are those that removal would kill or cut off, apart from the sandbox's own.
	processes []int
}

func (s sandbox) name() string { return s.ID }

func (s sandbox) observe(ctx context.Context, v *view) (evidence, error) {
	current, listed := v.sandboxes[s.ID]
	if listed {
		s.Sandbox = current
	}
	if s.gone = !listed && v.partialRuntime == nil; s.judgeLeak(v.witnesses).Verdict != report.Garbage {
		return s, nil
	}
	status, err := v.pass.node.Runtime.Status(ctx, s.ID)
	if s.gone = errors.Is(err, cri.ErrNoSandbox); s.gone {
		return s, nil
	}
	if err != nil {
		return nil, err
	}
	s.Ready = status.Ready
	if s.containers, err = v.pass.node.Runtime.ContainersOf(ctx, []cri.Sandbox{s.Sandbox}); err != nil {
		return nil, err
	}
	s.processes, err = v.sandboxProcesses(s.Sandbox, status)
	return s, err
}

func (s sandbox) judge(w *witnesses) report.Finding {
	f := w.spare(s.judgeLeak(w), s.PodUID, s.Created)
	if f.Verdict != "" {
		f.Pod = s.Pod
	}
	return f
}

// judgeLeak is the verdict before the exemptions.
func (s sandbox) judgeLeak(w *witnesses) report.Finding {
	switch {
	case s.gone:
		return uncounted
	case s.PodUID == "" && !s.Ready && s.Created.Unix() == 0:
		// cri-dockerd lists one like this for a checkpoint whose container is gone.
		return finding(report.Stuck, reasonNoIdentity, "the runtime has lost all of it but its name, so its pod cannot be looked up")
	case !s.ByKubelet:
		return finding(report.Keep, reasonNotKubernetes, "no kubelet made it")
	case w.pods[s.PodUID] != nil:
		return s.judgeOfLivePod(w)
	case isStatic(s.Sandbox):
		return finding(report.Keep, reasonStaticPod, "its pod is static, and the API server has no mirror of it")
	}
	if running := unexited(slices.Concat(s.containers, w.podContainers[s.PodUID])); len(running) > 0 {
		return finding(report.Stuck, reasonWorkloadRunning, "its pod is gone from the API server, but has containers that have not exited: %s", report.Some(running))
	}
	if len(s.processes) > 0 {
		return finding(report.Stuck, reasonProcessesLeft, "its pod is gone and its containers have exited, but processes are left: %s", report.Some(s.processes))
	}
	return finding(report.Garbage, reasonPodGone, "pod %s is gone from the API server, and nothing of it runs", s.PodUID)
}

// judgeOfLivePod leaves the newest sandbox and any with containers: the kubelet keeps those for logs and restart counts.
func (s sandbox) judgeOfLivePod(w *witnesses) report.Finding {
	if s.Ready || !w.superseded(s.Sandbox) || w.occupied[s.ID] || len(s.containers) > 0 {
		return healthy
	}
	newer := shortID(w.newestSandbox[s.PodUID].ID)
	if len(s.processes) > 0 {
		return finding(report.Stuck, reasonProcessesLeft, "replaced by sandbox %s, but processes are left: %s", newer, report.Some(s.processes))
	}
	return finding(report.Garbage, reasonSuperseded, "stopped, empty and replaced by sandbox %s", newer)
}

func (s sandbox) remove(ctx context.Context, v *view) error {
	return v.pass.node.Runtime.RemoveSandbox(ctx, s.ID)
}
