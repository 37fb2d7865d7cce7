//go:build linux && bench

package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/swab-gc/swab/test/fixture"
)

// stopwatch is this test binary's name when it times a command. On a node that leaves out the cost of getting there.
// It is also a small parent: a child's peak memory starts at its parent's.
const stopwatch = "stopwatch"

// outputFile takes the command's output, unless outputVariable names another.
const outputFile, outputVariable = "/tmp/output", "STOPWATCH_OUTPUT"

// run is the cost of one whole process.
type run struct {
	Took time.Duration
	// User and System are processor time.
	User, System time.Duration
	PeakMiB      float64
	Code         int
}

func runStopwatchIfAsked() {
	if filepath.Base(os.Args[0]) != stopwatch {
		return
	}
	output, err := os.Create(cmp.Or(os.Getenv(outputVariable), outputFile))
	if err != nil {
		panic(err)
	}
	command := exec.CommandContext(context.Background(), os.Args[1], os.Args[2:]...)
	command.Stdout, command.Stderr = output, os.Stderr
	started := time.Now()
	if err := command.Run(); command.ProcessState == nil {
		panic(err)
	}
	took, state := time.Since(started), command.ProcessState
	peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	if err := json.NewEncoder(os.Stdout).Encode(run{took, state.UserTime(), state.SystemTime(), peak, state.ExitCode()}); err != nil {
		panic(err)
	}
	os.Exit(0)
}

// measure runs a command on the node, and insists on its exit code.
func measure(b *testing.B, n *fixture.Node, code int, argv ...string) run {
	b.Helper()
	outcome := n.Exec(append([]string{stopwatch}, argv...)...)
	var r run
	if err := json.Unmarshal([]byte(outcome.Stdout), &r); err != nil || r.Code != code {
		b.Fatalf("%v: %v, exit %d, want %d: %s%.2000s", argv, err, r.Code, code, outcome.Stderr, n.Read(outputFile))
	}
	return r
}

// lastReport is what the last measured run of swab printed.
func lastReport(n *fixture.Node) fixture.Report {
	return n.Parse(fixture.Outcome{Stdout: n.Read(outputFile)})
}

func middle(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func peakMiB(runs []run) (peak float64) {
	for _, r := range runs {
		peak = max(peak, r.PeakMiB)
	}
	return peak
}

func medianSeconds(runs []run) float64 { return median(runs).Took.Seconds() }

func median(runs []run) run {
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.Took, b.Took) })
	return runs[len(runs)/2]
}
