//go:build linux

package cnirepair

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/report"
)

// Status is the outcome of one round.
type Status struct {
	// Report has nothing examined while there is no CNI to repair to.
	Report report.Report
	// Node is set if the round read it.
	Node *corev1.Node
	// Waiting says what the CNI still lacks.
	Waiting string
	// Halted names the new pod that came up miswired, and JustHalted is set in the round that saw it.
	Halted     string
	JustHalted bool

	// again is when the next round is due if nothing happens. Zero is never.
	again time.Duration
}

// poll is for what no watch shows: the runtime's choice of configuration.
const poll = 2 * time.Second

// round looks at the node once, and repairs at most one pod.
func (r *Repairer) round(ctx context.Context, watched []corev1.Pod) (Status, error) {
	if !slices.ContainsFunc(watched, func(pod corev1.Pod) bool { return r.Expected.runs(&pod) }) {
		return Status{}, nil
	}
	n, err := r.Connect(ctx)
	if err != nil {
		return Status{}, err
	}
	defer n.Close()
	sandboxes, err := n.Sandboxes(ctx)
	if err != nil {
		return Status{}, err
	}
	stored, err := loadEpisode()
	if err != nil {
		return Status{}, err
	}
	// The watch is enough to see that all is well, which spares the API server. It is not enough to act on.
	s, waiting, err := r.observe(ctx, n, sandboxes, watched)
	if err != nil || waiting != "" || s.allRight() && !stored.started() {
		return s.status(waiting), err
	}
	snapshot, err := n.Snapshot(ctx)
	if err != nil {
		return Status{}, err
	}
	// A sandbox that has stopped since is no longer the pod's current one.
	sandboxes = slices.DeleteFunc(sandboxes, func(listed cri.Sandbox) bool {
		return !slices.ContainsFunc(snapshot.Runtime.Sandboxes, func(now cri.Sandbox) bool { return now.ID == listed.ID && now.Ready })
	})
	if s, waiting, err = r.observe(ctx, n, sandboxes, snapshot.Pods); err != nil || waiting != "" {
		return s.status(waiting), err
	}
	s.nodeOptedOut = object.OptedOut(snapshot.Node)
	return r.act(ctx, n, snapshot.Node, s, stored)
}

func (s situation) allRight() bool {
	return !slices.ContainsFunc(s.subjects, func(sub subject) bool { return s.judge(sub).Verdict != "" })
}

// status is for a round that has no findings.
func (s situation) status(waiting string) Status {
	if waiting != "" {
		return Status{Waiting: waiting, again: poll}
	}
	return Status{Report: report.Report{Examined: []report.Examined{{Kind: Kind, Healthy: len(s.subjects)}}}}
}
