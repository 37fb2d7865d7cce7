package scan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/report/table"
)

// Fleet sums up the NodeReports. A stale one is only counted, since it says nothing of the present.
type Fleet struct {
	// Totals has each kind of leak that some node has, by name.
	Totals []NodeTotal

	reporting, removing, stale, missing int
	paused                              []string
	removed, removedBytes               int64
	// sinceRemoval is the age of the latest removal.
	sinceRemoval *time.Duration
}

// NodeTotal is what is left of one kind of leak on all nodes.
type NodeTotal struct {
	Kind string `json:"kind"`
	// Nodes counts the nodes that have any.
	Nodes        int   `json:"nodes"`
	Garbage      int   `json:"garbage"`
	GarbageBytes int64 `json:"garbageBytes"`
	Stuck        int   `json:"stuck"`
	Unknown      int   `json:"unknown"`
}

func (f *Fleet) add(r v1alpha1.NodeReport, now time.Time) {
	switch {
	case why.Stale(r, now):
		f.stale++
		return
	case why.Paused(r):
		f.paused = append(f.paused, r.Name)
	case r.Status.Mode == "remove":
		f.removing++
	default:
		f.reporting++
	}
	for _, t := range r.Status.Totals {
		f.addTotal(t)
	}
	if removals := r.Status.Removals; removals != nil && removals.LastTime != nil {
		f.removed, f.removedBytes = f.removed+removals.Total, f.removedBytes+removals.Bytes
		if age := max(now.Sub(removals.LastTime.Time), 0); f.sinceRemoval == nil || age < *f.sinceRemoval {
			f.sinceRemoval = &age
		}
	}
}

func (f *Fleet) addTotal(t v1alpha1.Total) {
	if t.Garbage == t.Removed && t.Stuck == 0 && t.Unknown == 0 {
		return
	}
	i, found := slices.BinarySearchFunc(f.Totals, t.Kind, func(sum NodeTotal, kind string) int { return cmp.Compare(sum.Kind, kind) })
	if !found {
		f.Totals = slices.Insert(f.Totals, i, NodeTotal{Kind: t.Kind})
	}
	sum := &f.Totals[i]
	sum.Nodes++
	sum.Garbage += t.Garbage - t.Removed
	sum.GarbageBytes += t.GarbageBytes - t.RemovedBytes
	sum.Stuck += t.Stuck
	sum.Unknown += t.Unknown
}

// states counts the nodes in each state. It is empty if there are none.
func (f Fleet) states() string {
	var states []string
	for _, state := range []struct {
		nodes int
		text  string
	}{
		{f.reporting, "in the mode report"}, {f.removing, "in the mode remove"}, {len(f.paused), "paused (" + report.Some(f.paused) + ")"},
		{f.stale, "with a stale report"}, {f.missing, "with no report"},
	} {
		if state.nodes > 0 {
			states = append(states, fmt.Sprint(state.nodes, " ", state.text))
		}
	}
	if len(states) == 0 {
		return ""
	}
	return "Nodes: " + strings.Join(states, ", ") + "."
}

func (f Fleet) removals() string {
	return fmt.Sprintf("Removed so far: %d (%s), most recently %s ago.", f.removed, report.ByteSize(f.removedBytes), duration.HumanDuration(*f.sinceRemoval))
}

func (f Fleet) lines() []string {
	lines := []string{f.states()}
	if lines[0] == "" {
		return nil
	}
	if f.sinceRemoval != nil {
		lines = append(lines, f.removals())
	}
	if len(f.Totals) == 0 {
		return append(lines, "")
	}
	// The table ends in a newline, which gives the empty line after it.
	return append(lines, strings.Split(table.Style{}.Render(f.rows()), "\n")...)
}

func (f Fleet) rows() [][]string {
	rows := [][]string{{"KIND", "NODES", "GARBAGE", "SIZE", "STUCK", "UNKNOWN"}}
	for _, t := range f.Totals {
		size := "-"
		if t.GarbageBytes > 0 {
			size = report.ByteSize(t.GarbageBytes)
		}
		rows = append(rows, []string{t.Kind, strconv.Itoa(t.Nodes), strconv.Itoa(t.Garbage), size, strconv.Itoa(t.Stuck), strconv.Itoa(t.Unknown)})
	}
	return rows
}
