package agent

import (
	"cmp"
	"slices"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/node/cnirepair"
	"github.com/swab-gc/swab/internal/report"
)

// kindsByRisk starts with the kind whose wrong removal would cost the most. The kinds that it leaves out come last.
var kindsByRisk = []string{cnirepair.Kind, "pod-dir", "mount", "sandbox", "shim", "ipam", "host-port", "pod-log"}

func riskRank(f v1alpha1.Finding) int {
	if rank := slices.Index(kindsByRisk, f.Kind); rank >= 0 {
		return rank
	}
	return len(kindsByRisk)
}

// urgency puts first what needs a person most.
type urgency int

const (
	removalFailed urgency = iota
	isStuck
	isUnknown
	garbageLeft
	garbageGone
	isKept
)

func urgencyOf(f v1alpha1.Finding) urgency {
	switch verdict, result := report.Verdict(f.Verdict), report.Result(f.Result); {
	case result == report.Failed:
		return removalFailed
	case verdict == report.Stuck:
		return isStuck
	case verdict == report.Unknown:
		return isUnknown
	case verdict == report.Keep:
		return isKept
	case result == report.Removed || result == report.Gone:
		return garbageGone
	}
	return garbageLeft
}

// cause is what findings share that differ only in the thing that they name.
type cause struct {
	kind, reason string
	urgency      urgency
}

func causeOf(f v1alpha1.Finding) cause { return cause{f.Kind, f.Reason, urgencyOf(f)} }

// selectFindings chooses the findings of a NodeReport, and puts the most urgent first, then the riskiest. The kinds
// share the room evenly, and so do the causes within a kind. What is kept only gets the room that is left over.
func selectFindings(findings []v1alpha1.Finding) []v1alpha1.Finding {
	byUrgency := func(a, b v1alpha1.Finding) int {
		return cmp.Or(cmp.Compare(urgencyOf(a), urgencyOf(b)), cmp.Compare(riskRank(a), riskRank(b)), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Reason, b.Reason))
	}
	slices.SortStableFunc(findings, byUrgency)
	firstKept, _ := slices.BinarySearchFunc(findings, isKept, func(f v1alpha1.Finding, u urgency) int { return cmp.Compare(urgencyOf(f), u) })
	var selected []v1alpha1.Finding
	for _, part := range [][]v1alpha1.Finding{findings[:firstKept], findings[firstKept:]} {
		part = roundRobin(roundRobin(part, causeOf), func(f v1alpha1.Finding) string { return f.Kind })
		selected = append(selected, part[:min(len(part), v1alpha1.MaxFindings-len(selected))]...)
	}
	slices.SortStableFunc(selected, byUrgency)
	return selected
}

// roundRobin gives the first finding of each group, then the second of each, and so on.
func roundRobin[K comparable](findings []v1alpha1.Finding, groupOf func(v1alpha1.Finding) K) []v1alpha1.Finding {
	var rounds [][]v1alpha1.Finding
	taken := map[K]int{}
	for _, f := range findings {
		round := taken[groupOf(f)]
		taken[groupOf(f)]++
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], f)
	}
	return slices.Concat(rounds...)
}
