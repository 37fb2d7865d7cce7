//go:build linux

package explain

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab/labtest"
	"github.com/swab-gc/swab/test/lab/tools"
)

func gate(c cluster) {
	c.create("v1 Pod", "web", podSpec("node2", ""))
	c.create("v1 ConfigMap", "owned", "", c.create("v1 Secret", "owner", ""))
	c.kubectl("create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer")
	c.await("scan -n gate --as=viewer", 1, "remedy: add --skip-forbidden")
	c.await("scan -n gate --as=viewer --skip-forbidden", 0, "roles.rbac.authorization.k8s.io, secrets")
	c.await("scan -n default --as=viewer --skip-forbidden", 1, "forbidden")

	c.delete(c.create("v1 ConfigMap", "stuck", "metadata: {labels: {team: gate}, finalizers: [example.com/cleanup]}"), background)
	c.await("scan -n gate", 0, "Too young to judge: 1 deletion.")
	const scan, entry = "scan --stuck-after=0 -n gate ", "ignore: [{reason: ControllerMissing, name: example.com/*, because: the migration runs, expires: "
	c.await(scan+"--as=viewer --skip-forbidden", 3, "configmap/stuck in gate")
	c.await(scan+"--only=ControllerMissing", 3, "1 finding")
	c.await(scan+"--skip=ControllerMissing", 0, "0 findings")
	c.await(scan+"--skip=ControlerMissing", 2, `did you mean "ControllerMissing"?`)
	c.await(scan+"-l team=other", 0, "0 findings")
	c.await(scan+"-n default -A -l team=gate", 3, "1 finding")
	c.await(scan+"--ignore-file="+c.file(entry+"2999-01-01}]"), 0, "Accepted: the migration runs")
	c.await(scan+"--ignore-file="+c.file(entry+"2020-01-01}]"), 3, "expired on 2020-01-01")
}

func removedNamespace(c cluster) {
	left := c.create("v1 ConfigMap", "left", withFinalizer)
	c.delete(c.namespace, background)
	// Wait for the namespace controller: the ConfigMap must be terminating, and a late write of the status would conflict with the replace.
	c.kubectl("wait", "namespace/removed", "--for=condition=NamespaceFinalizersRemaining", "--timeout="+labtest.LongTimeout.String())
	c.await("why ns/removed", 3, "waits for 1 object")
	// This is what people paste from the web.
	c.runStep(`kubectl get namespace/removed -o json | sed '/^ *"kubernetes"$/d' | kubectl replace --raw /api/v1/namespaces/removed/finalize -f -`)
	c.await("scan -n removed", 3, "namespace removed [NamespaceGone]")
	steps := c.await("why cm/left -n removed", 3, "is in a namespace that does not exist")
	c.runStep(steps[0])
	c.runStep(steps[1])
	c.mend(c.await("why ns/removed", 3, "configmap/left"))
	c.awaitGone(left)
}

func leftoverStorage(c cluster) {
	c.boundClaim("nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [deleted]}]}]}}")
	if out := c.runStep(c.await("scan --only=VolumeOnGoneNode", 3, "this volume of 1Mi is on the node deleted")[0]); !strings.Contains(out, "storage/data") {
		c.t.Errorf("the volume is described as %s", out)
	}
	attachment := c.attach("left", "deleted", "")
	var result struct {
		Findings []struct {
			Message string
			Steps   []struct{ Command string }
		}
	}
	// failedDetach runs beside this, and its attachment is such a finding too until it has its error.
	c.Await("this attachment to be the only finding", func() error {
		result.Findings = nil
		if c.document("scan --only=AttachedToGoneNode", &result); len(result.Findings) != 1 || !strings.HasPrefix(result.Findings[0].Message, "the volume storage of 1Mi") {
			return fmt.Errorf("got %+v", result)
		}
		return nil
	})
	c.runStep(result.Findings[0].Steps[1].Command)
	c.awaitGone(attachment)
}

func halfDrained(c cluster) {
	c.create("v1 Node", "half", "")
	pod := c.create("v1 Pod", "web", withFinalizer+", "+podSpec("half", ""))
	c.await("why node/half", 0, "node/half is in service, and has 1 pod that a drain must remove")
	// On a busy machine the time can be up before the eviction, and the next drain then carries on.
	var drain fixture.Outcome
	c.Await("a drain to evict the pod", func() error {
		if drain = c.swab("drain half --force --timeout=2s"); c.get(pod).GetDeletionTimestamp() == nil {
			return fmt.Errorf("%+v", drain)
		}
		return nil
	})
	if drain.Code != 3 {
		c.t.Fatalf("the drain gave %+v, want exit 3", drain)
	}
	const scan = "scan --stuck-after=0 --only=DrainUnfinished"
	why := c.exits(3, c.shell(c.await(scan, 3, "still has 1 pod to remove")[0]).Start())
	if out := why.Stdout.String(); !strings.Contains(out, "node/half is cordoned") || !strings.Contains(out, "pod/web in half is being deleted") {
		c.t.Error(out)
	}
	c.runStep("swab undrain half")
	c.await(scan, 0, "0 findings")
}

func interruptedHelm(c cluster) {
	cache, err := tools.Open(c.t.Output())
	c.Must(err)
	if err := cache.Check("helm"); err != nil {
		labtest.Skip(c.t, err.Error())
	}
	helm, err := cache.Find(c.t.Context(), "helm")
	c.Must(err)
	dir := c.t.TempDir()
	c.Must(os.Mkdir(filepath.Join(dir, "templates"), 0o700))
	c.Must(os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("{apiVersion: v2, name: web, version: 1.0.0}"), 0o600))
	// The pod is never scheduled, so --wait does not end.
	c.Must(os.WriteFile(filepath.Join(dir, "templates", "pod.yaml"), []byte("apiVersion: v1\nkind: Pod\nmetadata: {name: web}\n"+podSpec(`""`, "schedulerName: none")), 0o600))
	setup := "export PATH=" + filepath.Dir(helm) + ":$PATH HELM_CACHE_HOME=$PWD HELM_CONFIG_HOME=$PWD HELM_DATA_HOME=$PWD; exec "
	install := setup + "helm upgrade --install web -n helm " + dir
	c.Await("the service account, without which Helm's pod is refused", func() error {
		_, err := c.Lab.Client.CoreV1().ServiceAccounts(c.ns).Get(c.t.Context(), "default", metav1.GetOptions{})
		return err
	})
	for _, status := range []string{"pending-install", "pending-upgrade"} {
		interrupted := c.shell(install + " --wait").Start()
		steps := c.await("scan -n helm --stuck-after=0", 3, "is "+status+", and Helm refuses")
		interrupted.Kill()
		c.exits(1, c.shell(install).Start())
		c.runStep(setup + steps[0])
		c.runStep(install)
		c.await("scan -n helm --stuck-after=0", 0, "0 findings")
	}
}
