//go:build linux

package explain

import (
	"errors"
	"strings"
)

func healthy(c cluster) {
	c.create("v1 Secret", "key", "", c.create("v1 ConfigMap", "settings", "", c.deployment("web", 0)))
	c.expect("scan", 0, "\n0 findings in …")
	c.runStep(c.expect("why secret key -n healthy", 0, `
secret/key in healthy is kept by its owner configmap/settings
  → configmap/settings is kept by its owner deployment.apps/web
  → deployment.apps/web has no owner
  → it stays until someone deletes it [NotDeleted]

Next: See what deleting it would take with it.
    swab tree deployment.apps/web --cascade=background -n healthy
  Risk: none, it only reads.`)[0])
	c.expect("tree cm/settings -n healthy --cascade=orphan", 0, `
┌── deployment.apps/web
configmap/settings in healthy: goes
└── secret/key: survives as an orphan

Goes: 1. Blocks: 0. Waits for what blocks: 0. Survives: 1.`)
	c.expect("__complete why -n healthy deploy/w", 0, "\ndeploy/web\n:4")
	for line, want := range map[string]string{
		"why deploy/wbe -n healthy": `did you mean "web"?`, "tree deploymnet/web": `did you mean "deployment"?`, "scan -n helthy": `did you mean "healthy"?`,
	} {
		if got := c.swab(line); got.Code != 1 || !strings.Contains(got.Stderr, want) {
			c.t.Errorf("swab %s: %+v, want %s", line, got, want)
		}
	}
}

func restored(c cluster) {
	old := c.create("v1 ConfigMap", "owner", "")
	c.delete(old, background)
	c.create("v1 ConfigMap", "owner", "")
	c.awaitGone(c.create("v1 Secret", "key", "", old))
	manifest := "# From the backup\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: key, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: " + string(old.GetUID()) + "}]}\n---\n# The end\n"
	file := c.file(manifest)
	piped := c.shell("swab why -n restore -f -")
	piped.Command.Stdin = strings.NewReader("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: fine}\n---\n" + manifest)
	if out := c.exits(3, piped.Start()).Stdout.String(); !strings.Contains(out, "Cause 1 of 2:\nsecret/key") {
		c.t.Errorf("for two documents: %s", out)
	}
	c.runStep(c.expect("why -n restore -f "+file, 3, `
secret/key in restore would be created with a bad owner reference
  → owner v1 ConfigMap "owner" is gone, and what has its name now has another UID, as after a restore; the collector will delete the dependent [OwnerRecreated]

Next: Point the reference at configmap/owner.
    kubectl patch --local --filename=`+file+` --type=json -p '[{"op":"test","path":"/metadata/ownerReferences/0/uid","value":"UID"},{"op":"replace","path":"/metadata/ownerReferences/0/uid","value":"UID"},{"op":"replace","path":"/metadata/ownerReferences/0/apiVersion","value":"v1"}]' -o yaml | kubectl apply -f - -n restore
  Risk: it goes when that owner does.`)[0])
	c.awaitCollector()
	c.kubectl("get", "secret/key")
}

func partialAccess(c cluster) {
	owner := c.create("v1 ConfigMap", "owner", "")
	c.create("v1 ConfigMap", "seen", "", owner)
	c.create("v1 Secret", "hidden", "", owner)
	c.kubectl("create", "role", "reader", "--verb=get,list", "--resource=configmaps")
	c.kubectl("create", "rolebinding", "reader", "--role=reader", "--user=reader")
	c.expect("tree cm/owner -n partial --as=reader", 0, "\nconfigmap/owner in partial\n└── configmap/seen")
	if r := c.Parse(c.swab("scan -n partial --as=reader -o json")); r.Code != 1 || len(r.Findings) > 0 || !strings.Contains(r.Stdout, `"source":"secrets"`) {
		c.t.Errorf("a scan without access gave %+v", r.Outcome)
	}
}

func scanFindings(c cluster) {
	for _, name := range []string{"a", "b"} {
		c.delete(c.create("v1 ConfigMap", name, withFinalizer), background)
	}
	const oddName = "it's \x1b[2J$(false)"
	c.create("v1 Secret", "leaked", "", c.create("v1 ConfigMap", "parent", ""))
	c.kubectl("patch", "secret/leaked", "--type=json", "-p", `[{"op":"replace","path":"/metadata/ownerReferences","value":[{"apiVersion":"gone/v1","kind":"Gone","name":"g","uid":"1"}]}]`)
	c.create("v1 Pod", "done", podSpec(`""`, "schedulerName: none"))
	c.kubectl("patch", "pod/done", "--subresource=status", "-p", `{"status":{"phase":"Failed"}}`)
	c.create("v1 Pod", "db", "metadata: {labels: {app: db}}, "+podSpec("node2", ""))
	c.create("policy/v1 PodDisruptionBudget", "db", "spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}")
	c.expect("scan -n findings --stuck-after=0 --finished-pods=1", 3, `
garbage: namespace findings [FinishedPods]
  it has 1 finished pod
  Next: Delete those that ended over a day ago. Risk: their logs go with them; it runs until it is stopped.
    swab controller --enable-pod-gc --pod-gc-namespaces=findings --delete-succeeded-after=24h --delete-failed-after=24h

stuck: poddisruptionbudget.policy findings/db [BudgetNeverAllows]
  no drain can evict such a pod: budget findings/db can never allow it: it requires 1 healthy of 1; add a replica or relax the budget
  Affects: pod/db in findings
  Next: Review the budget. Risk: none, it only reads.
    kubectl describe poddisruptionbudget/db -n findings

stuck: finalizer example.com/cleanup [ControllerMissing]
  last written by findings-operator; no workload has a name like that, so its controller was probably uninstalled, or runs outside the cluster
  Affects: configmap/a in findings, configmap/b in findings
  Since: … (…)
  Next: Install or start the controller that handles example.com/cleanup. Risk: it acts on all its objects, not only this one.

stuck: owner Gone/g [OwnerUnserved]
  owner gone/v1 Gone "g" names an API that is not served, and was found in no other; the collector will leave the dependent as it is
  Affects: secret/leaked in findings
  Next: To keep it, remove the reference. Risk: nothing will collect it.
    kubectl patch secret/leaked --type=json -p '[{"op":"test","path":"/metadata/uid","value":"UID"},{"op":"test","path":"/metadata/ownerReferences/0/uid","value":"1"},{"op":"remove","path":"/metadata/ownerReferences/0"}]' -n findings

4 findings in …`)
	if got := c.swab("scan -n findings --stuck-after=1h").Stdout; strings.Contains(got, "finalizer") || strings.Contains(got, "finished") {
		c.t.Errorf("a young deletion or a single pod is a finding:\n%s", got)
	}

	c.create("v1 Node", "spare", "spec: {taints: [{key: swab.dev/draining, effect: NoSchedule}]}")
	c.create("swab.dev/v1alpha1 NodeReport", "spare", `status: {mode: report, heartbeatTime: "2020-01-01T00:00:00Z", staleAfter: "2020-01-01T01:00:00Z", garbage: 0, stuck: 0, unknown: 0, removed: 0}`)
	c.Await("the findings about nodes", func() error {
		// The pod collector removes each such pod in the end.
		c.create("v1 Pod", "", "metadata: {generateName: lost-}, "+podSpec("missing", ""))
		r := c.Parse(c.swab("scan -o json"))
		if r.Find("node", "missing").Reason != "NodeGone" || !strings.Contains(r.Stdout, "DrainTaintLeft") || !strings.Contains(r.Stdout, "ReportStale") {
			return errors.New(r.Stdout)
		}
		return nil
	})

	role := c.create("rbac.authorization.k8s.io/v1 ClusterRole", oddName+`"\`, withFinalizer)
	c.delete(role, background)
	dot, why := c.exec(c.Binary, "tree", "clusterrole", role.GetName(), "-o=dot").Stdout, c.exec(c.Binary, "why", "clusterrole", role.GetName()).Stdout
	if strings.Contains(dot+why, "\x1b") || !strings.Contains(dot, `it's \\x1b[2J$(false)\"\\ (terminating`) {
		c.t.Errorf("a name did not stay text:\n%s%s", dot, why)
	}
	_, command, _ := strings.Cut(why, "\n    ")
	command, _, _ = strings.Cut(command, "\n")
	c.succeed("bash", "-ec", command)
	c.awaitGone(role)
}
