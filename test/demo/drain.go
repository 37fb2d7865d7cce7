package main

import (
	"fmt"
	"os"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
)

func showDrain(s *stage, n *fixture.Node) {
	say("Now a drain. The ingress is annotated to go first and the log agent, a DaemonSet, last. The database has a budget.")
	n.Must(n.Pods().DeleteCollection(s.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	w := fixture.Workloads{T: s, Lab: n.Lab, Namespace: metav1.NamespaceDefault}
	w.Replicas("ingress", 1, fixture.Priority("100"))
	w.Replicas("shop", 2)
	w.Replicas("postgres", 1, fixture.Priority("-10"))
	w.Daemons("logs", fixture.Priority("-100"))
	w.Daemons("network")
	w.Running("", 6)
	w.Budget("postgres", fixture.MinAvailable("postgres", 1), 1)
	n.Await("the earlier pods to go", func() error {
		pods, err := n.Pods().List(s.ctx, metav1.ListOptions{LabelSelector: "!app"})
		if err == nil && len(pods.Items) > 0 {
			err = fmt.Errorf("%s is still there", pods.Items[0].Name)
		}
		return err
	})

	say("The plan shows the waves, and that this budget would block the drain for ever.")
	s.asAdmin(n, 3, "swab drain "+n.Name+" --dry-run")
	say("With the budget out of the way, each wave starts when the one before it has gone.")
	s.kubectl(n, "delete poddisruptionbudget postgres")
	s.asAdmin(n, 0, "swab drain "+n.Name)
	say("The node can check for itself, with the kubelet's credentials.")
	s.onNode(n, 0, "swab drained "+n.Name+" --kubeconfig /etc/kubernetes/kubelet.conf")
	s.asAdmin(n, 0, "swab undrain "+n.Name)
}

// asAdmin shows a command with the administrator's credentials as it runs, and insists on its exit code.
func (s *stage) asAdmin(n *fixture.Node, code int, line string) {
	fmt.Printf("$ %s\n", line)
	command := n.Lab.Command(s.ctx, n.Binary, strings.Fields(line)[1:]...)
	command.Stdout, command.Stderr = os.Stdout, os.Stdout
	if err := command.Run(); command.ProcessState.ExitCode() != code {
		s.Fatalf("%q should exit with %d: %v", line, code, err)
	}
}
