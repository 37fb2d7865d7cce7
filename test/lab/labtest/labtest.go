// Package labtest connects the lab to package testing.
package labtest

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/swab-gc/swab/test/lab"
)

// Patience is generous because it only passes in full when a test fails.
const Patience = 3 * time.Minute

// T is the part of testing.TB that the demo can provide too.
type T interface {
	Context() context.Context
	Helper()
	Fatalf(format string, args ...any)
}

// Skip skips the test, or fails it when CI=true: there, a suite that did not run has not passed.
func Skip(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("cannot skip with CI=true: %s", why)
	}
	t.Skip(why)
}

// RequireNodes calls Skip unless a lab on this machine can have nodes.
func RequireNodes(t testing.TB) {
	t.Helper()
	if err := lab.CanRunNodes(); err != nil {
		Skip(t, "this test needs a real node: "+err.Error())
	}
}

// RequireControllers calls Skip unless a lab on this machine can have controllers.
func RequireControllers(t testing.TB) {
	t.Helper()
	if err := lab.CanRunControllers(); err != nil {
		Skip(t, "this test needs the controller manager and scheduler: "+err.Error())
	}
}

// Start returns a lab that closes when the test ends. It calls Skip if the machine cannot run it.
func Start(t testing.TB, options lab.Options) *lab.Lab {
	t.Helper()
	if options.Nodes > 0 {
		RequireNodes(t)
	} else if !options.NoControllers {
		RequireControllers(t)
	}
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

// Eventually polls check until it returns nil, and fails the test with its last error if it never does.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) || t.Context().Err() != nil {
			t.Fatalf("waiting for %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}
