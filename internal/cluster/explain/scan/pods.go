package scan

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// FinishedPods is the reason for a pile of them.
const FinishedPods report.Reason = "FinishedPods"

// A census keeps what a scan needs of the pods as they go by.
type census struct {
	count    func(*corev1.Pod)
	byNode   map[string][]string
	finished map[string]int
}

func (s *scanner) newCensus(ctx context.Context) *census {
	var budgets []*policyv1.PodDisruptionBudget
	s.Saw("poddisruptionbudgets.policy", survey.Paged(func(options metav1.ListOptions) (string, error) {
		page, err := s.Client.PolicyV1().PodDisruptionBudgets(s.Namespace).List(ctx, options)
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			page.Items[i].Annotations = nil
			budgets = append(budgets, &page.Items[i])
		}
		return page.Continue, nil
	}))
	c, blockers := &census{byNode: map[string][]string{}, finished: map[string]int{}}, drain.Blockers(budgets)
	c.count = func(pod *corev1.Pod) {
		name := "pod/" + pod.Name + " in " + pod.Namespace
		// A terminating pod is traced, once it is overdue.
		if pod.DeletionTimestamp != nil {
			return
		}
		if pod.Spec.NodeName != "" {
			c.byNode[pod.Spec.NodeName] = append(c.byNode[pod.Spec.NodeName], name)
		}
		if object.Finished(pod) && !object.OptedOut(pod) {
			c.finished[pod.Namespace]++
		}
		if names, reason, message := blockers(pod); len(names) > 0 {
			s.add(why.NewCause("poddisruptionbudget.policy", pod.Namespace+"/"+strings.Join(names, ","), report.Stuck, reason, "no drain can evict such a pod: "+message, why.Step{
				Do: "Review the budget", Command: s.Command("kubectl", pod.Namespace, "describe", "poddisruptionbudget/"+names[0]), Risk: why.OnlyReads,
			}), name)
		}
	}
	return c
}

func (s *scanner) pods(ctx context.Context, c *census) {
	for _, namespace := range slices.Sorted(maps.Keys(c.finished)) {
		if count := c.finished[namespace]; s.Pile > 0 && count >= s.Pile {
			s.add(why.NewCause("namespace", namespace, report.Garbage, FinishedPods, "it has "+report.Count(count, "finished pod"), why.Step{
				Do: "Delete those that ended over a day ago", Risk: "their logs go with them; it runs until it is stopped",
				Command: s.Command("swab", "", "controller", "--enable-pod-gc", "--pod-gc-namespaces="+namespace, "--delete-succeeded-after=24h", "--delete-failed-after=24h"),
			}))
		}
	}
	if len(c.byNode) == 0 {
		return
	}
	nodes, err := s.LoadType(ctx, survey.Nodes, "")
	if err != nil {
		return
	}
	for _, node := range nodes {
		delete(c.byNode, node.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(c.byNode)) {
		if node, err := s.Get(ctx, s.Type(survey.Nodes), "", name); s.Saw(survey.Nodes.String(), err) && node == nil {
			s.add(why.NodeGone(name), c.byNode[name]...)
		}
	}
}
