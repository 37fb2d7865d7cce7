// Package labtest connects the lab to package testing.
package labtest

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/swab-gc/swab/test/lab"
)

// Both time-outs allow for the race detector on two busy cores.
const (
	// DefaultTimeout is for what follows directly from a change, and takes seconds.
	DefaultTimeout = time.Minute
	// LongTimeout is for what waits on a timer or a back-off of half a minute or more. The caller says which.
	LongTimeout = 2 * time.Minute
)

// T is the part of testing.TB that the demo can provide too.
type T interface {
	Context() context.Context
	Helper()
	Fatalf(format string, args ...any)
}

// SkipIfShort skips the test under -short, even when CI=true. needs completes "tests that need".
func SkipIfShort(t testing.TB, needs string) {
	t.Helper()
	if testing.Short() {
		ReportShortSkip(needs)
		t.Skip("-short, and it needs " + needs)
	}
}

var reported sync.Map

// ReportShortSkip says, once for each reason, that -short leaves out tests of this package. Without -v, go test
// discards the output of a package that passes, so the line then goes straight to the terminal, if there is one.
func ReportShortSkip(needs string) {
	if _, again := reported.LoadOrStore(needs, true); again {
		return
	}
	out := os.Stdout
	if !testing.Verbose() {
		if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
			defer terminal.Close()
			out = terminal
		}
	}
	info, _ := debug.ReadBuildInfo()
	fmt.Fprintf(out, "skip\t%s\ttests that need %s (make test runs them)\n", strings.TrimSuffix(info.Path, ".test"), needs)
}

// Skip skips a test that this machine cannot run. With CI=true and no -short it fails the test instead:
// there, a suite that did not run has not passed.
func Skip(t testing.TB, why string) {
	t.Helper()
	SkipIfShort(t, "root or installed programs")
	if os.Getenv("CI") == "true" {
		t.Fatalf("cannot skip with CI=true: %s", why)
	}
	t.Skip(why)
}

// RequireNodes calls Skip unless a lab on this machine can have nodes. If a runtime was asked for, it fails the test instead.
func RequireNodes(t testing.TB) {
	t.Helper()
	SkipIfShort(t, "root and a lab with nodes")
	if err := lab.CanRunNodes(); err != nil {
		if choice := os.Getenv("SWAB_LAB_RUNTIME"); choice != "" {
			t.Fatalf("SWAB_LAB_RUNTIME=%s asks for nodes that cannot run here: %v", choice, err)
		}
		Skip(t, "this test needs a real node: "+err.Error())
	}
}

// RequireContainerd skips a test that makes no sense on another runtime. why completes "it".
func RequireContainerd(t testing.TB, why string) {
	t.Helper()
	if lab.CRIO() {
		t.Skip("this test needs containerd: it " + why)
	}
}

// RequireControllers calls Skip unless a lab on this machine can have controllers.
func RequireControllers(t testing.TB) {
	t.Helper()
	SkipIfShort(t, "a lab's control plane")
	if err := lab.CanRunControllers(); err != nil {
		Skip(t, "this test needs the controller manager and scheduler: "+err.Error())
	}
}

// Start returns a lab that closes when the test ends. It calls Skip if the machine cannot run it.
func Start(t testing.TB, options lab.Options) *lab.Lab {
	t.Helper()
	if options.Nodes > 0 {
		RequireNodes(t)
		if (lab.Virtual() || lab.CRIO()) && options.Shape != "" && options.Shape != lab.Kubeadm {
			t.Skipf("a node that is virtual or runs CRI-O cannot have the shape %q", options.Shape)
		}
	} else if !options.NoControllers {
		RequireControllers(t)
	}
	SkipIfShort(t, "a lab's control plane")
	if options.Log == nil {
		options.Log = t.Output()
	}
	l, err := lab.Start(t.Context(), options)
	if err != nil {
		t.Fatalf("start a lab: %v", err)
	}
	t.Cleanup(func() {
		if err := l.Close(); err != nil {
			t.Errorf("close the lab: %v", err)
		}
	})
	return l
}

// Eventually polls check until it returns nil, and fails the test with its last error after DefaultTimeout.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	EventuallyWithin(t, DefaultTimeout, what, check)
}

// EventuallyWithin is Eventually with another time-out.
func EventuallyWithin(t T, timeout time.Duration, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) || t.Context().Err() != nil {
			t.Fatalf("waiting up to %v for %s: %v", timeout, what, err)
		}
		time.Sleep(pause)
	}
}
