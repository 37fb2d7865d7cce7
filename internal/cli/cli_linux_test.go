package cli

import (
	"strings"
	"testing"
)

// Each case is a scan or has a second fault, so that a check which stopped working could not sweep the machine that runs the tests.
func TestWrongUsageNamesTheCause(t *testing.T) {
	for line, want := range map[string]string{
		"":                                       "Usage:",
		"node":                                   "Usage:",
		"nod":                                    `unknown command "nod"; did you mean "node"?`,
		"node scna":                              `unknown command "scna"; did you mean "scan"?`,
		"completion tcsh":                        "name one shell of bash, fish",
		"node scan node1":                        `unknown command "node1"`,
		"agent --mode delete -s 0":               "want report or remove",
		"agent -s 0 --timeout 0":                 "--interval must be more than 0",
		"agent --cni-repair on -s 0":             "want off, report, evict or delete",
		"agent --cni-network cilium --timeout 0": "go together",
		"agent --cni-pod-selector =a -s 0":       "--cni-pod-selector",
		"agent --cni-pod-selector a --timeout 0": "needs --cni-network or --cni-plugin",
		"agent --cni-plugin /bin/a --timeout 0":  `--cni-plugin "/bin/a": want the "type" of a plugin`,
		"agent --cni-plugin a,,b --timeout 0":    `--cni-plugin "": want`,
		"agent --cni-plugin istio --timeout 0":   "the type of Istio's plugin is istio-cni",
		"node scan --force":                      "unknown flag: --force",
		"node scan -o markdown":                  "want table, json, yaml, wide, name or jsonpath=TEMPLATE",
		"node scan -o jsonpath={.findings[":      "the template cannot be parsed",
		"node scan -o jsonpath=":                 "needs a template",
		"node scan --node=":                      `--node "" is not a node name`,
		"node scan --context prod":               "--context needs --node",
		"node scan --image swab":                 "--image needs --node",
		"node scan --node a --node-name b":       "name different nodes",
		"node scan --bundle=":                    "--bundle names no file",
		"node scan --only sandboxes":             `unknown kind "sandboxes"; the kinds are sandbox, cgroup`,
		"node sweep --remove=":                   "--remove names no kind",
		"agent --remove ipam,volumes":            `unknown kind "volumes" in --remove`,
		"node scan --only=":                      "--only names no kind",
		"node scan --skip \x1b[2J":               `unknown kind "\x1b[2J"`,
		"node scan --only cgroup --skip cgroup":  "leave no kind",
		"node scan --min-age 1d":                 "want a duration such as",
		"node scan --min-age NaN":                "want a duration such as",
		"node scan --min-age -5":                 "cannot be negative",
		"node scan --timeout 0":                  "--timeout must be more than 0",
		"node scan --max-removals -1":            "cannot be negative",
		"node scan --node-name a,spec.x=y":       "is not a node name",
		"node scan --runtime-endpoint tcp://a:1": "is not a socket",
		"node scan --ipam-dir /a,b":              `--ipam-dir "b" is not an absolute path`,
		"node scan --kubelet-root kubelet":       "is not an absolute path",
	} {
		var out, errOut strings.Builder
		code := Run(t.Context(), append([]string{}, strings.Fields(line)...), Streams{Out: &out, Err: &errOut})
		if code != 2 || out.Len() > 0 || !strings.Contains(errOut.String(), want) {
			t.Errorf("swab %s: exit %d, stdout %q, stderr %q; want exit 2 and %q", line, code, &out, &errOut, want)
		}
	}
}
