package sweep

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

const (
	reasonSuperseded report.Reason = "Superseded"
	reasonNoIdentity report.Reason = "NoIdentity"
)

var sandboxKind = kind{name: "sandbox", risky: true, releasesOthers: true, list: listSandboxes}

// listSandboxes puts the oldest first, so that a capped pass takes those.
func listSandboxes(ctx context.Context, p *pass) ([]candidate, error) {
	p.lookedIn("sandbox", p.node.RuntimeSocket)
	sandboxes, err := p.node.Sandboxes(ctx)
	slices.SortFunc(sandboxes, func(a, b state.Sandbox) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	candidates := make([]candidate, len(sandboxes))
	for i, s := range sandboxes {
		candidates[i] = sandbox{Sandbox: s}
	}
	return candidates, err
}

// sandbox is a candidate and, once observed, its own evidence.
type sandbox struct {
	state.Sandbox
	Gone bool
	// Containers were read just now. Those of the snapshot may be a moment older.
	Containers []state.Container
	// Processes are those that removal would kill or cut off, apart from the sandbox's own.
	Processes []int
}

func (s sandbox) name() string { return s.ID }

func (s sandbox) observe(ctx context.Context, v *view) (evidence, error) {
	current, listed := v.sandboxes[s.ID]
	if listed {
		s.Sandbox = current
	}
	if s.Gone = !listed && v.partialRuntime == nil; s.judgeLeak(v.owners).Verdict != report.Garbage {
		return s, nil
	}
	status, err := v.status(ctx, s.ID)
	if s.Gone = errors.Is(err, state.ErrNoSandbox); s.Gone {
		return s, nil
	}
	if err != nil {
		return nil, err
	}
	s.Ready = status.Ready
	if s.Containers, err = v.pass.node.Runtime.ContainersOf(ctx, []state.Sandbox{s.Sandbox}); err != nil {
		return nil, err
	}
	s.Processes, err = v.sandboxProcesses(s.Sandbox, status)
	return s, err
}

func (s sandbox) judge(o *owners) report.Finding {
	f := o.exempt(s.judgeLeak(o), s.PodUID, s.Created)
	if f.Verdict != "" {
		f.Pod = s.Pod
	}
	return f
}

// judgeLeak is the verdict before the exemptions.
func (s sandbox) judgeLeak(o *owners) report.Finding {
	switch {
	case s.Gone:
		return uncounted
	case s.PodUID == "" && !s.Ready && s.Created.Unix() == 0:
		// cri-dockerd lists one like this for a checkpoint whose container is gone.
		return finding(report.Stuck, reasonNoIdentity, "the runtime has lost all of it but its name, so its pod cannot be looked up")
	case !s.ByKubelet:
		return finding(report.Keep, reasonNotKubernetes, "no kubelet made it")
	case o.pods[s.PodUID] != nil:
		return s.judgeOfLivePod(o)
	case isStatic(s.Sandbox):
		return finding(report.Keep, reasonStaticPod, "its pod is static, and the API server has no mirror of it")
	}
	if running := unexited(slices.Concat(s.Containers, o.podContainers[s.PodUID])); len(running) > 0 {
		return finding(report.Stuck, reasonWorkloadRunning, "its pod is gone from the API server, but has containers that have not exited: %s", report.Some(running))
	}
	if len(s.Processes) > 0 {
		return finding(report.Stuck, reasonProcessesLeft, "its pod is gone and its containers have exited, but processes are left: %s", report.Some(s.Processes))
	}
	return finding(report.Garbage, reasonPodGone, "pod %s is gone from the API server, and nothing of it runs", s.PodUID)
}

// judgeOfLivePod leaves the newest sandbox and any with containers: the kubelet keeps those for logs and restart counts.
func (s sandbox) judgeOfLivePod(o *owners) report.Finding {
	if s.Ready || !o.superseded(s.Sandbox) || o.hasContainers[s.ID] || len(s.Containers) > 0 {
		return healthy
	}
	newer := shortID(o.newestSandbox[s.PodUID].ID)
	if len(s.Processes) > 0 {
		return finding(report.Stuck, reasonProcessesLeft, "replaced by sandbox %s, but processes are left: %s", newer, report.Some(s.Processes))
	}
	return finding(report.Garbage, reasonSuperseded, "stopped, empty and replaced by sandbox %s", newer)
}

func (s sandbox) remove(ctx context.Context, v *view) error {
	return v.pass.node.Runtime.RemoveSandbox(ctx, s.ID)
}
