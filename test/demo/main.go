// Command demo starts a throwaway cluster, causes real leaks on its node, and shows swab at work.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

func main() {
	fixture.Main(func() int {
		binary := flag.String("swab", "bin/swab", "the build of swab to show")
		flag.Parse()
		if err := run(*binary); err != nil {
			fmt.Fprintln(os.Stderr, "demo:", err)
			return 1
		}
		return 0
	})
}

func run(binary string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return runSteps(ctx, func(d *demo) {
		say("Starting a throwaway cluster, which takes about 15 seconds.")
		options, noNodes := lab.Options{Nodes: 2, ReadyMade: true, Log: os.Stdout}, lab.CanRunNodes()
		if noNodes != nil {
			if os.Getenv("CI") == "true" {
				d.Fatalf("cannot leave out the node with CI=true: %v", noNodes)
			}
			options.Nodes, options.NoControllers = 0, lab.CanRunControllers() != nil
		}
		l, err := lab.Start(ctx, options)
		d.must(err)
		defer func() {
			say("Removing the cluster.")
			d.failure = errors.Join(d.failure, l.Close())
		}()
		if noNodes != nil {
			say("The control plane works. Left out: all that needs a node, because " + noNodes.Error() + ".")
			return
		}
		n := fixture.On(d, l, binary)
		// The second node is only for the surge.
		d.must(l.Command(ctx, "kubectl", "taint", "node", l.Nodes[1].Name, spareTaint+":NoSchedule").Run())
		showSandboxesAndCgroups(d, n)
		showStrandedAddresses(d, n)
		showOrphanLoop(d, n)
		showCNIRepair(d, n)
		showDrain(d, n)
		showSurge(d, n)
		showStuckNamespace(d, n)
	})
}

// demo takes the place of testing.T: the first failure ends it.
type demo struct {
	ctx     context.Context
	failure error
}

func (d *demo) Context() context.Context { return d.ctx }

func (*demo) Helper() {}

func (d *demo) Fatalf(format string, args ...any) {
	if d.failure = context.Cause(d.ctx); d.failure == nil {
		d.failure = fmt.Errorf(format, args...)
	}
	runtime.Goexit()
}

func (d *demo) must(err error) {
	if err != nil {
		d.Fatalf("%v", err)
	}
}

func runSteps(ctx context.Context, steps func(*demo)) error {
	d, done := &demo{ctx: ctx}, make(chan struct{})
	go func() {
		defer close(done)
		steps(d)
	}()
	<-done
	return d.failure
}

func say(text string) { fmt.Printf("\n# %s\n", text) }

// onNode shows a command on the node, and insists on its exit code.
func (d *demo) onNode(n *fixture.Node, code int, line string) {
	fmt.Printf("%s$ %s\n", n.Name, line)
	outcome := n.Exec("sh", "-c", line)
	fmt.Print(outcome.Stderr, outcome.Stdout)
	if outcome.Code != code {
		d.Fatalf("%q exited with %d, not %d", line, outcome.Code, code)
	}
}

func (d *demo) kubectl(n *fixture.Node, args string) {
	fmt.Printf("$ kubectl %s\n", args)
	out, err := n.Lab.Command(d.ctx, "kubectl", strings.Fields(args)...).CombinedOutput()
	fmt.Printf("%s", out)
	d.must(err)
}

// asAdmin shows a command with the administrator's credentials as it runs, and insists on its exit code.
func (d *demo) asAdmin(n *fixture.Node, code int, line string) {
	fmt.Printf("$ %s\n", line)
	command := n.Lab.Command(d.ctx, n.Binary, strings.Fields(line)[1:]...)
	command.Stdout, command.Stderr = os.Stdout, os.Stdout
	if err := command.Run(); command.ProcessState.ExitCode() != code {
		d.Fatalf("%q should exit with %d: %v", line, code, err)
	}
}
