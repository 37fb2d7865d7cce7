package cli

import (
	"path/filepath"
	"strings"
	"testing"
)

// runController names a kubeconfig that does not exist, so that a check which stopped working could reach no cluster.
func runController(t *testing.T, line string) (code int, stderr string) {
	t.Helper()
	var out, errOut strings.Builder
	args := append([]string{"controller", "--kubeconfig", filepath.Join(t.TempDir(), "absent")}, strings.Fields(line)...)
	return Run(t.Context(), args, Streams{Out: &out, Err: &errOut}), errOut.String()
}

func TestWrongUsageOfTheControllerNamesTheCause(t *testing.T) {
	const on = "--enable-pod-gc "
	for line, want := range map[string]string{
		"":                                            "nothing is enabled; give at least one of --enable-garbage-collector, --enable-pod-gc, --drain-on",
		"--drain-on uncordon":                         "not cordon, taint:KEY or condition:TYPE",
		"--drain-on taint:":                           "is not the key of a taint",
		"--drain-on taint:a=b:NoSchedule":             "leave out its value and effect",
		"--drain-on taint:swab.dev/draining":          "the drain's own taint",
		"--drain-on cordon --drain-scope some":        "want annotated or all",
		"--drain-on cordon --max-concurrent-drains 0": "must be 1 or more",
		"--delete-failed-after 1h":                    "nothing is enabled",
		on + "now":                                    `unknown command "now"`,
		on + "--concurrent-gc-syncs 0":                "must be 1 or more",
		on + "--ignore-resources apps/Deployment":     "as in deployments.apps",
		on + "--kube-api-qps NaN":                     "must be a number",
		on + "--kube-api-burst 5":                     "without --kube-api-qps",
		on + "--pod-gc-namespaces=":                   "names no namespace",
		on + "--pod-gc-namespaces a,,b":               `"" is not the name of a namespace`,
		on + "--pod-gc-selector a=(":                  "--pod-gc-selector: ",
		on + "--pod-gc-interval 0":                    "must be more than 0",
		on + "--pod-gc-max-deletions -1":              "cannot be negative",
		on + "--delete-failed-after 1d":               "want a duration",
		on + "--leader-elect-lease-duration 1.5s":     "whole number of seconds",
		on + "--leader-elect-resource-name a/b":       "is not the name of a Lease",
		on + "--metrics-bind-address 8080":            "want an address such as :8080",
		on + "--log-level loud":                       "want debug, info, warn or error",
	} {
		if code, stderr := runController(t, line); code != 2 || !strings.Contains(stderr, want) {
			t.Errorf("swab controller %s: exit %d, stderr %q; want exit 2 and %q", line, code, stderr, want)
		}
	}
}

func TestControllerFlagsFromVariables(t *testing.T) {
	t.Setenv("SWAB_ENABLE_POD_GC", "true")
	t.Setenv("SWAB_DELETE_FAILED_AFTER", "soon")
	if code, stderr := runController(t, ""); code != 2 || !strings.Contains(stderr, `invalid value "soon" in SWAB_DELETE_FAILED_AFTER`) {
		t.Errorf("exit %d, stderr %q", code, stderr)
	}
	// With the flag in place of the bad variable, it gets as far as the kubeconfig.
	if code, stderr := runController(t, "--delete-failed-after 1h"); code != 1 || !strings.Contains(stderr, "absent") {
		t.Errorf("exit %d, stderr %q", code, stderr)
	}
}
