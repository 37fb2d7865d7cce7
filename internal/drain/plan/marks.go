package plan

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The marks that other tools read on a pod. The first two are annotations, and the last is a label.
const (
	doNotDisruptKey = "karpenter.sh/do-not-disrupt"
	safeToEvictKey  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	clusterAPIKey   = "cluster.x-k8s.io/drain"
)

// mark is what the strictest of a pod's marks asks for: a skip, a hold or, with neither, that the pod may go whatever it loses.
type mark struct {
	// text is KEY=VALUE, or empty if the pod has no mark that applies.
	text string
	skip bool
	hold hold
}

func (m mark) protects() bool { return m.skip || m.hold.reason != "" }

// markOf takes a value that its tool would not understand as absent, as that tool does.
func (c *clock) markOf(pod *corev1.Pod) mark {
	holds := func(key, value string, until time.Time) mark {
		text := key + "=" + value
		m := mark{text: text, hold: hold{status{reason: DoNotDisrupt, message: "it is marked " + text + ", so it stays until it finishes or the mark is removed"}, until}}
		if !until.IsZero() {
			m.hold.message = fmt.Sprintf("it is marked %s, so it stays until %s", text, until.UTC().Format(time.RFC3339))
		}
		return m
	}
	drain, doNotDisrupt, safeToEvict := pod.Labels[clusterAPIKey], pod.Annotations[doNotDisruptKey], pod.Annotations[safeToEvictKey]
	length, _ := time.ParseDuration(doNotDisrupt)
	switch started := pod.Status.StartTime; {
	case drain == "skip":
		return mark{text: clusterAPIKey + "=skip", skip: true}
	case drain == "wait-completed":
		return holds(clusterAPIKey, drain, time.Time{})
	case safeToEvict == "false":
		return holds(safeToEvictKey, safeToEvict, time.Time{})
	case doNotDisrupt == "true" || length > 0 && started == nil:
		return holds(doNotDisruptKey, doNotDisrupt, time.Time{})
	case length > 0 && !c.reached(started.Add(length)):
		return holds(doNotDisruptKey, doNotDisrupt, started.Add(length))
	case safeToEvict == "true":
		return mark{text: safeToEvictKey + "=true"}
	}
	return mark{}
}

// applyMark comes after the rules, because what a pod says of itself wins over them.
func (c classifier) applyMark(pod *corev1.Pod, w *settings) {
	m := c.markOf(pod)
	switch w.source.Mark = m.text; {
	case m.text == "":
	case !m.protects():
		w.allowBare, w.allEmptyDirs = c.HonorSafeToEvict, w.allEmptyDirs || c.HonorSafeToEvict
	case !c.HonorMarks:
		w.markIgnored = true
	case m.skip:
		w.skip = status{reason: MarkSkips, message: "it is marked " + m.text}
	default:
		w.holds = append([]hold{m.hold}, w.holds...)
	}
}
