package scene

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Agent is swab agent, running as a process of a node.
type Agent struct {
	n       *Node
	command *exec.Cmd
	log     string
}

// LogLine is one line of the agent's log.
type LogLine struct {
	Level, Msg, Kind, Name, Pod, Reason, Evidence, Source, Error, For, Path, Address string
}

// AgentRules is all that an agent with every feature may do.
var AgentRules = []rbacv1.PolicyRule{
	{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get"}},
	{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list", "watch", "delete"}},
	{APIGroups: []string{""}, Resources: []string{"pods/eviction", "events"}, Verbs: []string{"create"}},
	{APIGroups: []string{"swab.dev"}, Resources: []string{"nodereports"}, Verbs: []string{"create", "patch"}},
}

// GrantAgent gives a subject AgentRules.
func (n *Node) GrantAgent(subject rbacv1.Subject) {
	n.t.Helper()
	rbac, meta := n.Lab.Client.RbacV1(), metav1.ObjectMeta{Name: "agent-" + NewID()[:6]}
	_, err := rbac.ClusterRoles().Create(n.t.Context(), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: AgentRules}, metav1.CreateOptions{})
	n.Must(err)
	_, err = rbac.ClusterRoleBindings().Create(n.t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}, Subjects: []rbacv1.Subject{subject},
	}, metav1.CreateOptions{})
	n.Must(err)
}

// StartAgent runs an agent that has AgentRules and listens on the node's loopback, and waits until it has found the node.
func (n *Node) StartAgent(flags ...string) *Agent {
	n.t.Helper()
	user := "agent-" + NewID()[:6]
	n.GrantAgent(rbacv1.Subject{Kind: "User", Name: user})
	kubeconfig, err := n.Lab.KubeconfigFor(n.t.Context(), user)
	n.Must(err)
	a := &Agent{n: n, log: filepath.Join(n.Lab.Dir, user+".log")}
	log, err := os.Create(a.log)
	n.Must(err)
	defer log.Close()
	a.command = n.Command(n.t.Context(), n.Binary, slices.Concat([]string{
		"agent", "--kubeconfig=" + kubeconfig, "--log-format=json", "--metrics-bind-address=127.0.0.1:0", "--health-probe-bind-address=127.0.0.1:0",
	}, flags)...)
	a.command.Stderr = log
	n.Must(a.command.Start())
	a.AwaitLog("started", 1)
	return a
}

// Stop ends the agent with SIGTERM, and insists on a clean exit.
func (a *Agent) Stop() {
	a.n.t.Helper()
	a.n.Must(a.command.Process.Signal(syscall.SIGTERM))
	if err := a.command.Wait(); err != nil {
		a.n.t.Fatalf("the agent ended with %v:\n%s", err, a.Text())
	}
}

// Kill ends the agent as kill -9 does.
func (a *Agent) Kill() {
	a.n.t.Helper()
	a.n.Must(a.command.Process.Kill())
	_ = a.command.Wait()
}

// Text is the log so far.
func (a *Agent) Text() []byte {
	text, err := os.ReadFile(a.log)
	a.n.Must(err)
	return text
}

// Log gives the lines so far that have this message.
func (a *Agent) Log(message string) (lines []LogLine) {
	for text := range bytes.Lines(a.Text()) {
		var line LogLine
		if json.Unmarshal(text, &line) == nil && line.Msg == message {
			lines = append(lines, line)
		}
	}
	return lines
}

// AwaitLog waits until the log has this many lines with a message.
func (a *Agent) AwaitLog(message string, count int) (lines []LogLine) {
	a.n.t.Helper()
	a.n.Await(fmt.Sprintf("the agent to log %q %d times", message, count), func() error {
		if lines = a.Log(message); len(lines) < count {
			text := a.Text()
			return fmt.Errorf("its log ends with:\n%s", text[max(0, len(text)-3000):])
		}
		return nil
	})
	return lines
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
			return fmt.Errorf("it is %v; the log is:\n%s", got, a.Text())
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
