//go:build linux && soak

package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/soak/check"
)

// verify waits for all garbage to go, and then checks what had to stay.
func (s *soak) verify() {
	if len(s.record.Violations()) > 0 {
		return
	}
	first := s.nodes[0]
	first.Await("the churn's objects to be collected", s.objectsLeft)
	first.Await("every replica count to be back", func() error { return check.Replicas(s.t.Context(), s.deployments(), surging) })
	s.t.Logf("%d drains were killed in mid-surge", s.killedSurges.Load())
	var removed, planted counter
	for _, n := range s.nodes {
		n.Await("the planted leaks on "+n.Name+" to go", n.plantedLeft)
		n.Await("the leaks that the faults made on "+n.Name+" to go", func() error { return n.unplantedLeft(s.t.Context()) })
		n.Await("only the shims and mounts that must stay on "+n.Name+" to be reported", n.shimsAndMountsLeft)
		n.Await("the leaked host port rules on "+n.Name+" to go", n.hostPortsLeft)
		for _, path := range n.mustStay {
			if !n.Exists(path) || n.Read(path) != string(check.Content(path)) {
				s.record.Violation("%s: %s has changed", n.Name, path)
			}
		}
		for _, l := range n.leaks {
			planted.add(l.kind)
		}
		for _, removal := range s.record.Removals(n.agent.text()) {
			removed.add(removal.Kind)
		}
		s.t.Logf("%s: %d looks at what a running container needs; %d addresses were handed out again",
			n.Name, n.referee.Checks.Load(), strings.Count(n.Sh("cat /var/log/reused 2>/dev/null || true"), "\n"))
		if n.referee.Checks.Load() == 0 {
			s.t.Errorf("the referee never saw %s", n.Name)
		}
	}
	s.t.Logf("planted %d leaks: %s", planted.sum(), &planted)
	s.t.Logf("the agents logged %d removals: %s", removed.sum(), &removed)
	if removed.sum() == 0 {
		s.t.Error("the leaks went, but not by swab")
	}
}

func (s *soak) objectsLeft() error {
	ctx, all := s.t.Context(), metav1.ListOptions{}
	out, err := s.Command(ctx, "kubectl", "get", "deployments,replicasets,jobs,pods", "-o", "name").Output()
	for name := range strings.Lines(string(out)) {
		if strings.Contains(name, "/"+churnPrefix) {
			return fmt.Errorf("%s is left", name)
		}
	}
	maps, listErr := s.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault).List(ctx, all)
	if err := errors.Join(err, listErr); err != nil {
		return err
	}
	var got []string
	for _, configMap := range maps.Items {
		got = append(got, configMap.Name)
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(append(s.survivors, "kube-root-ca.crt"))), got); diff != "" {
		return fmt.Errorf("ConfigMaps (-want +got):\n%s", diff)
	}
	return nil
}

func (n *node) plantedLeft() error {
	for _, l := range n.leaks {
		if n.Exists(l.path) && (l.mark == "" || strings.Contains(n.Sh(`cat "$1" || true`, l.path), l.mark)) {
			return fmt.Errorf("%s is left:\n%s", l.path, n.Exec(n.Binary, "node", "scan").Stdout)
		}
	}
	return nil
}

// unplantedLeft holds the network's files against the runtime's list, and the pods' directories against the API server's.
func (n *node) unplantedLeft(ctx context.Context) error {
	left := n.Sh(`known=$(crictl pods -q)
for id in $(grep -ohsE '[0-9a-f]{64}' "$1"/lab/10.* "$2"/lab-*); do case $known in *$id*) ;; *) echo "sandbox $id" ;; esac; done
for pin in /run/netns/*; do [ -n "$(ip netns pids "${pin##*/}")" ] || echo "$pin"; done`, fixture.IPAMDir, fixture.CacheDir)
	known, err := n.Lab.Command(ctx, "kubectl", "get", "pods", "-o", "jsonpath={..uid}").Output()
	for uid := range strings.FieldsSeq(n.Sh(`ls "$1" | grep -e -`, fixture.PodsDir)) {
		if !strings.Contains(string(known), uid) && !slices.Contains(n.podsWithData, uid) {
			left += "pod " + uid + "\n"
		}
	}
	if left != "" {
		return fmt.Errorf("these have left something:\n%s%s", left, n.Exec(n.Binary, "node", "scan").Stdout)
	}
	return err
}
