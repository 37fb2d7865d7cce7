// Command demo starts a throwaway cluster, causes real leaks on its node, and shows swab at work.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
)

func main() {
	fixture.Main(func() int {
		binary := flag.String("swab", "", "a build of swab to show, in place of a fresh one")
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
	return perform(ctx, func(s *stage) {
		say("Building swab and starting a throwaway cluster. The first run fetches its programs.")
		if binary == "" {
			binary = fixture.Static(s)
		}
		options, noNodes := lab.Options{Nodes: 1, Log: os.Stdout}, lab.CanRunNodes()
		if noNodes != nil {
			if os.Getenv("CI") == "true" {
				s.Fatalf("cannot leave out the node with CI=true: %v", noNodes)
			}
			options.Nodes, options.NoControllers = 0, lab.CanRunControllers() != nil
		}
		l, err := lab.Start(ctx, options)
		s.must(err)
		defer func() {
			say("Removing the cluster.")
			s.failure = errors.Join(s.failure, l.Close())
		}()
		if noNodes != nil {
			say("The control plane works. Left out: all that needs a node, because " + noNodes.Error() + ".")
			return
		}
		n := fixture.On(s, l, binary)
		showSandboxesAndCgroups(s, n)
		showStrandedAddresses(s, n)
		showOrphanLoop(s, n)
		showCNIRepair(s, n)
		showDrain(s, n)
		showStuckNamespace(s, n)
	})
}
