//go:build linux

package install

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var sample = regexp.MustCompile(`(?m)^(swab_\w+)(?:\{(.*)\})? \S+$`)

// feedsTheDashboard has Prometheus's own engine run each query over the series that the daemons serve now.
func (c cluster) feedsTheDashboard() {
	c.t.Log("Every query of the dashboard finds series that the agent or the controller really serves.")
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	must(c.t, json.Unmarshal([]byte(read(c.t, "deploy/chart/dashboard.json")), &dashboard))
	// The series only have to exist and grow. The PodMonitor adds the label node.
	queries := "    promql_expr_test:\n"
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			query := strings.NewReplacer("$node", "node1", "$__range", "1h").Replace(target.Expr)
			for _, label := range regexp.MustCompile(`\{\{(\w+)\}\}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				query = fmt.Sprintf("(%s) unless on (%s) vector(0)", query, label[1])
			}
			queries += fmt.Sprintf("      - {expr: %q, eval_time: 5m, exp_samples: [{labels: '{}', value: 1}]}\n", "group("+query+")")
		}
	}
	file := filepath.Join(c.t.TempDir(), "test.yaml")
	c.first.Await("the queries to find their series", func() error {
		controller, _ := c.try(`for pod in $(kubectl get pods -n swab-system -l app.kubernetes.io/component=controller -o jsonpath='{.items[*].metadata.name}'); do
			kubectl get --raw "/api/v1/namespaces/swab-system/pods/$pod:8080/proxy/metrics"; done`)
		test := "tests:\n  - interval: 1m\n    input_series:\n"
		for _, series := range sample.FindAllStringSubmatch(controller+c.second.Sh("busybox wget -qO- 127.0.0.1:9742/metrics"), -1) {
			test += fmt.Sprintf("      - {series: %q, values: 1+1x5}\n", series[1]+`{node="node1",`+series[2]+"}")
		}
		must(c.t, os.WriteFile(file, []byte(test+queries), 0o644))
		if out, code := c.try("promtool test rules '" + file + "'"); code != 0 || strings.Count(queries, "expr:") < len(dashboard.Panels) {
			return fmt.Errorf("promtool says:\n%s", out)
		}
		return nil
	})
}
