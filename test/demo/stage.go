package main

import (
	"context"
	"fmt"
	"runtime"
	"strings"

	"github.com/swab-gc/swab/test/fixture"
)

// stage stands where a test would: the first failure ends the demo.
type stage struct {
	ctx     context.Context
	failure error
}

func (s *stage) Context() context.Context { return s.ctx }

func (*stage) Helper() {}

func (s *stage) Fatalf(format string, args ...any) {
	if s.failure = context.Cause(s.ctx); s.failure == nil {
		s.failure = fmt.Errorf(format, args...)
	}
	runtime.Goexit()
}

func (s *stage) must(err error) {
	if err != nil {
		s.Fatalf("%v", err)
	}
}

func perform(ctx context.Context, play func(*stage)) error {
	s, done := &stage{ctx: ctx}, make(chan struct{})
	go func() {
		defer close(done)
		play(s)
	}()
	<-done
	return s.failure
}

func say(text string) { fmt.Printf("\n# %s\n", text) }

// onNode shows a command on the node, and insists on its exit code.
func (s *stage) onNode(n *fixture.Node, code int, line string) {
	fmt.Printf("%s$ %s\n", n.Name, line)
	outcome := n.Exec("sh", "-c", line)
	fmt.Print(outcome.Stderr, outcome.Stdout)
	if outcome.Code != code {
		s.Fatalf("%q exited with %d, not %d", line, outcome.Code, code)
	}
}

func (s *stage) kubectl(n *fixture.Node, args string) {
	fmt.Printf("$ kubectl %s\n", args)
	out, err := n.Lab.Command(s.ctx, "kubectl", strings.Fields(args)...).CombinedOutput()
	fmt.Printf("%s", out)
	s.must(err)
}
