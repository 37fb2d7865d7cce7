//go:build linux

package cnirepair

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/eviction"
	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/report"
)

func (r *Repairer) act(ctx context.Context, n *node.Node, object *corev1.Node, s situation, stored episode) (Status, error) {
	e := stored.advance(s)
	if !reflect.DeepEqual(e, stored) {
		if err := e.store(); err != nil {
			return Status{}, err
		}
	}
	status := Status{Node: object, Halted: e.Halted, JustHalted: e.Halted != "" && stored.Halted == ""}
	acting := r.Mode.acts() && r.MayAct(object)
	due, tried := e.nextRepair(r.Interval), false
	var findings []report.Finding
	refusals := map[types.UID]refusal{}
	for _, sub := range s.subjects {
		f := s.judge(sub)
		switch {
		case f.Verdict == "":
			continue
		case f.Verdict != report.Garbage:
		case e.hopeless(sub.pod):
			f.Verdict, f.Reason = report.Stuck, reasonHalted
			f.Message += "; new pods of its controller have twice come up miswired too"
		case e.Halted != "":
			f.Verdict, f.Reason = report.Stuck, reasonHalted
			f.Message += fmt.Sprintf("; repair has stopped, because the new pod %s came up miswired too", e.Halted)
		case acting:
			refused := r.refusals[sub.pod.UID]
			if now := time.Now(); !tried && !now.Before(due) && !now.Before(refused.until) {
				next := e.before(s, sub, now)
				result, err := r.repair(ctx, n, e, next, sub.pod)
				if err != nil {
					return Status{}, err
				}
				// One request a round, so that each rests on a fresh look. A refusal only costs the others that round.
				tried, refused = true, refused.after(result, now)
				if result.Done() {
					f.Result = report.Removed
				} else if result.Outcome == eviction.Failed {
					// It took this turn, so the next is another pod's.
					refused.until = next.nextRepair(r.Interval).Add(refused.pause)
				}
			}
			if refusals[sub.pod.UID] = refused; f.Result == "" {
				f.Result, f.Error = refused.outcome()
			}
			status.soon(max(time.Until(due), time.Until(refused.until)))
		}
		findings = append(findings, f)
	}
	r.refusals = refusals
	status.Report = report.Report{Findings: slices.Values(findings), Examined: []report.Examined{{Kind: Kind, Healthy: len(s.subjects) - len(findings)}}}
	return status, nil
}

func (s *Status) soon(after time.Duration) {
	if after = max(after, time.Second); s.again == 0 || after < s.again {
		s.again = after
	}
}

// repair stores the episode first, and takes that back only if the pod is sure to stay.
func (r *Repairer) repair(ctx context.Context, n *node.Node, previous, next episode, pod *corev1.Pod) (eviction.Result, error) {
	if err := next.store(); err != nil {
		return eviction.Result{}, err
	}
	client := kube.NewEvictor(n.Core().RESTClient())
	remove := client.Evict
	if r.Mode == Delete {
		remove = client.Delete
	}
	result := remove(ctx, pod, kube.EvictOptions{SkipLookup: true})
	if result.Done() || result.Outcome == eviction.Failed {
		return result, nil
	}
	return result, previous.store()
}

// refusal spaces out the tries for a pod that a budget or a webhook holds.
type refusal struct {
	err   error
	pause time.Duration
	until time.Time
}

func (r refusal) after(result eviction.Result, now time.Time) refusal {
	pause := max(min(2*r.pause, time.Minute), poll, result.RetryAfter)
	return refusal{err: result.Err, pause: pause, until: now.Add(pause)}
}

func (r refusal) outcome() (report.Result, string) {
	if r.err == nil {
		return report.Deferred, ""
	}
	return report.Failed, r.err.Error()
}
