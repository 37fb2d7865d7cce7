package scene

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
)

// Agent is swab agent, running as a process of a node.
type Agent struct {
	*Run
	n *Node
}

// AgentRules is all that an agent with every feature may do.
var AgentRules = []rbacv1.PolicyRule{
	{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get"}},
	{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list", "watch", "delete"}},
	{APIGroups: []string{""}, Resources: []string{"pods/eviction", "events"}, Verbs: []string{"create"}},
	{APIGroups: []string{"swab.dev"}, Resources: []string{"nodereports"}, Verbs: []string{"create", "patch"}},
}

// StartAgent runs an agent that has AgentRules and listens on the node's loopback, and waits until it has found the node.
func (n *Node) StartAgent(flags ...string) *Agent {
	n.t.Helper()
	user := "agent-" + NewID()[:6]
	Grant(n.t, n.Lab, user, AgentRules...)
	kubeconfig, err := n.Lab.KubeconfigFor(n.t.Context(), user)
	n.Must(err)
	a := &Agent{n: n, Run: NewRun(n.t, n.Command(n.t.Context(), n.Binary, slices.Concat([]string{
		"agent", "--kubeconfig=" + kubeconfig, "--log-format=json", "--metrics-bind-address=127.0.0.1:0", "--health-probe-bind-address=127.0.0.1:0",
	}, flags)...)).Start()}
	a.AwaitLog("started", 1)
	return a
}

// AwaitPasses returns once this many passes have begun and ended since the call.
func (a *Agent) AwaitPasses(count int) {
	a.n.t.Helper()
	a.AwaitLog("pass ended", len(a.Log("pass ended"))+count+1)
}

// Get fetches a page from the agent, which must answer 200.
func (a *Agent) Get(path string) string {
	a.n.t.Helper()
	return a.n.Sh(`busybox wget -qO- "$1"`, "http://"+a.Log("serving")[0].Address+path)
}

// Metric gives one series, named as on the page, or -1 if there is none.
func (a *Agent) Metric(series string) float64 {
	a.n.t.Helper()
	return MetricIn(a.Get("/metrics"), series)
}

// AwaitMetric waits for a series to have a value.
func (a *Agent) AwaitMetric(series string, want float64) {
	a.n.t.Helper()
	a.n.Await(fmt.Sprint(series, " to be ", want), func() error {
		if got := a.Metric(series); got != want {
			return fmt.Errorf("it is %v; the log is:\n%s", got, &a.Stderr)
		}
		return nil
	})
}

// MetricIn finds a series in a page of metrics, or gives -1.
func MetricIn(page, series string) float64 {
	for line := range strings.Lines(page) {
		if text, found := strings.CutPrefix(line, series+" "); found {
			if value, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil {
				return value
			}
		}
	}
	return -1
}
