//go:build linux

package install

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/test/reference"
)

const template = "helm template swab deploy/chart --values deploy/manifests/values.yaml "

func TestGeneratedFilesAreCurrent(t *testing.T) {
	_, manifests, _ := strings.Cut(read(t, "deploy/manifests/swab.yaml"), "\n")
	if diff := cmp.Diff(strings.TrimSpace(newShell(t).run(template)), strings.TrimSpace(manifests)); diff != "" {
		t.Errorf("run make manifests:\n%s", diff)
	}
	if read(t, "deploy/chart/templates/crd.yaml") != read(t, "deploy/crds/swab.dev_nodereports.yaml") {
		t.Error("the chart's CRD is out of date; run make manifests")
	}
}

func TestKustomizeSetsTheImage(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(filepath.Join(dir, "manifests"), os.DirFS(filepath.Join(reference.Root(), "deploy/manifests"))))
	documented := regexp.MustCompile("(?s)```yaml\n(resources:.*?)```").FindStringSubmatch(read(t, "docs/install.md"))[1]
	must(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte(strings.Replace(documented, "deploy/", "", 1)), 0o644))
	newShell(t, "kubectl").run("kubectl kustomize '"+dir+"'", "image: REGISTRY/swab:TAG", "name: SWAB_MODE\n          value: remove")
}

func TestBadValuesAreRefused(t *testing.T) {
	s := newShell(t)
	for values, want := range map[string]string{
		"image=": "REGISTRY/swab:TAG",
		"controller.podDisruptionBudget.maxUnavailable=0": "maxUnavailable",
		"agent.mode=Remove":                     "mode",
		"agent.mod=remove":                      "mod",
		"'agent.only={ipam,volumes}'":           "only",
		"'agent.remove={mount}'":                "remove",
		"agent.interval=1d":                     "interval",
		"agent.cniRepair.network=cilium":        "go together",
		"agent.cniRepair.podSelector=a":         "needs agent.cniRepair.network or",
		"'agent.cniRepair.plugins={/a}'":        "plugins",
		"'controller.drain.marks={x}'":          "marks",
		"'controller.drain.rules[0].prority=1'": "prority",
		"controller.drain.webhook.enabled=true": "needs controller.drain.marks",
		"'controller.drain.marks={cordon},controller.drain.rules[0].action=surge'": "needs controller.drain.surge=selected",
	} {
		s.expect(template+"--set "+values, 1, want)
	}
	for values, want := range map[string]string{"image.tag=v1": "image.repository", "image.repository=a/swab:v1": "repository", "image.repository=a,image.digest=abc": "digest"} {
		s.expect("helm template swab deploy/chart --set "+values, 1, want)
	}
}

func TestOptionsRender(t *testing.T) {
	s := newShell(t)
	if out := s.run(template, "127.0.0.1:9742", "127.0.0.1:9743"); strings.Contains(out, "containerPort") || strings.Contains(out, "hostPath") {
		t.Errorf("by default the agent has a port or a mount of the node:\n%s", out)
	}
	all := " --set openshift=true,monitoring.podMonitor=true,monitoring.alerts=true,controller.podGC.enabled=true,agent.updateStrategy.type=OnDelete"
	s.run("helm lint --strict deploy/chart --values deploy/manifests/values.yaml" + all)
	out := s.run(template+all, `openshift.io/node-selector: ""`, `openshift.io/cluster-monitoring: "true"`, "securitycontextconstraints",
		"kind: PodMonitor", "[$(NODE_IP)]:9742", "alert: SwabAgentBlind", "type: OnDelete")
	if strings.Contains(out, "runAsUser: 65532") || strings.Contains(out, "rollingUpdate") {
		t.Errorf("OpenShift would refuse the fixed user, or the API server the strategy:\n%s", out)
	}
	// An upgrade with --reuse-values lacks the values that are newer than the installed release.
	s.run(template+"--set agent.remove=null,agent.securityContext=null,agent.cniRepair.plugins=null,agent.cniRepair.emptyDir=null | "+
		"awk '/SWAB_REMOVE|SWAB_CNI_PLUGIN|<nil>/ { exit 1 } /\"privileged\":true/'", `"privileged":true`)
	s.run(template+"--set agent.securityContext.seLinuxOptions.type=super_t", `"privileged":true`, `"seLinuxOptions":{"type":"super_t"}`)
	const drains = "echo 'controller: {drain: {marks: [cordon], honorMarks: false, rules: [{selector: a, priority: -10000000}]}}' | " + template + "--values -"
	s.run(drains, "priority: -10000000", "swab.dev/rules-checksum", `SWAB_RULES, value: "/etc/swab/rules.yaml"`, `SWAB_HONOR_MARKS, value: "false"`, "namespaces")
	if out := s.run(drains + " --set controller.drain.rules=null,controller.drain.honorSafeToEvict=null"); strings.Contains(out, "swab-drain-rules") || strings.Contains(out, "SAFE_TO_EVICT") {
		t.Errorf("the values of a release that lacks these two have an effect:\n%s", out)
	}
	s.run(drains+" --set controller.drain.webhook.enabled=true,controller.drain.surge=all", "failurePolicy: Ignore", "timeoutSeconds: 2", "values: [kube-system]", `SWAB_SURGE, value: "true"`, "scaledobjects")
	if out := s.run(drains + " --set controller.drain.webhook=null,controller.drain.surge=null"); strings.Contains(out, "webhook") || strings.Contains(out, "deployments") {
		t.Errorf("a release that lacks these two gets a webhook, or the right to scale:\n%s", out)
	}
	s.run(template+"--set 'agent.remove={ipam,cgroup}'", `SWAB_REMOVE, value: "ipam,cgroup"`)
	s.run("echo 'agent: {cniRepair: {mode: off}, minAge: 0, interval: 1000000}' | "+template+"--values -",
		`SWAB_CNI_REPAIR, value: "off"`, `SWAB_MIN_AGE, value: "0"`, `SWAB_INTERVAL, value: "1000000"`)
	s.run(template+"--set 'agent.cniRepair.plugins={mine,istio-cni},agent.cniRepair.podSelector=mine,agent.cniRepair.emptyDir=true'",
		`SWAB_CNI_PLUGIN, value: "mine,istio-cni"`, `SWAB_CNI_POD_SELECTOR, value: "mine"`, `SWAB_CNI_REPAIR_EMPTYDIR, value: "true"`)
	if out := s.run(template + "--set agent.cniRepair.plugins=null,agent.cniRepair.emptyDir=null"); strings.Contains(out, "SWAB_CNI_PLUGIN") || strings.Contains(out, "EMPTYDIR") {
		t.Errorf("the values of a release that lacks these two set a variable:\n%s", out)
	}
}

func TestWhatOperatorsSetOnEveryChart(t *testing.T) {
	s := newShell(t, "helm3")
	digest := "sha256:" + strings.Repeat("a", 64)
	for _, helm := range []string{"helm", "helm3"} {
		for values, want := range map[string][]string{
			"":                                     {`image: "r:5000/swab:v0.2.0"`, "kind: Namespace", `namespace: "swab-system"`},
			" -n swab-system":                      {"kind: Namespace"},
			",namespace.name=ops -n ops":           {"kind: Namespace"},
			" -n ops":                              {`namespace: "ops"`, "serviceaccount:ops:swab-agent"},
			",image.digest=" + digest:              {`image: "r:5000/swab@` + digest},
			",image.tag=v1,image.digest=" + digest: {`image: "r:5000/swab:v1@` + digest},
			`,agent.podLabels.team=a,'agent.podLabels.app\.kubernetes\.io/name=b'`:            {`"app.kubernetes.io/name":"swab","team":"a"`},
			",agent.serviceAccount.annotations.a=b,controller.serviceAccount.annotations.c=d": {`annotations: {"a":"b"}`, `annotations: {"c":"d"}`},
			",agent.seLinuxOptions.type=super_t":                                              {`"privileged":true`, `"seLinuxOptions":{"type":"super_t"}`},
			",controller.securityContext.readOnlyRootFilesystem=false":                        {`"readOnlyRootFilesystem":false,"runAsGroup":65532`},
			",controller.replicas=2":                                                          {"kind: PodDisruptionBudget", "maxUnavailable: 1\n", `"topologyKey":"kubernetes.io/hostname"`},
			",'controller.topologySpreadConstraints[0].topologyKey=zone'":                     {`"app.kubernetes.io/name":"swab"}},"topologyKey":"zone"`},
			",monitoring.dashboard=true":                                                      {`grafana_dashboard: "1"`, "swab_node_findings"},
		} {
			out := s.run(helm+" template swab deploy/chart --set controller.podGC.enabled=true,image.repository=r:5000/swab"+values, want...)
			if strings.Contains(out, "PodDisruptionBudget") != strings.Contains(values, "replicas") || values == " -n ops" && strings.Contains(out, "swab-system") {
				t.Errorf("%s%s gives:\n%s", helm, values, out)
			}
		}
	}
}

func TestRightsFollowTheFeatures(t *testing.T) {
	s := newShell(t)
	const agent, lease = "create default:events, create nodereports, ", "create swab-system:leases, "
	for values, want := range map[string]string{
		"agent.mode=remove":           agent + "patch nodereports",
		"agent.cniRepair.mode=evict":  agent + "create pods/eviction, patch nodereports",
		"agent.cniRepair.mode=delete": agent + "delete pods, patch nodereports",
		"'agent.enabled=false,controller.podGC.enabled=true,controller.podGC.namespaces={ci}'": lease +
			"delete ci:pods, patch ci:pods/status, update swab-system:leases",
		"'agent.enabled=false,controller.garbageCollector.enabled=true,controller.drain.marks={cordon},controller.dryRun=true'": "",
	} {
		if got := writes(t, s.run(template+"--set "+values)); got != want {
			t.Errorf("%s grants %q, want %q", values, got, want)
		}
	}
}

// writes lists all that the roles in some manifests allow, apart from reading.
func writes(t *testing.T, manifests string) string {
	var all []string
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		var role rbacv1.Role
		must(t, yaml.Unmarshal([]byte(document), &role))
		for _, rule := range role.Rules {
			for _, verb := range rule.Verbs {
				if !slices.Contains([]string{"get", "list", "watch"}, verb) {
					all = append(all, fmt.Sprint(verb, " ", strings.TrimPrefix(role.Namespace+":", ":"), strings.Join(rule.Resources, "+")))
				}
			}
		}
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}

func TestAlerts(t *testing.T) {
	newShell(t, "promtool").run("cd deploy/chart; promtool check rules alerts.yaml; promtool test rules alerts_test.yaml")
	for _, metric := range regexp.MustCompile(`swab_\w+`).FindAllString(read(t, "deploy/chart/alerts.yaml"), -1) {
		if !strings.Contains(read(t, "docs/metrics.md"), "`"+metric+"`") {
			t.Errorf("an alert uses %s, which nothing serves", metric)
		}
	}
}
