//go:build linux

package controller

import (
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const leader = "swab_controller_leader"

// replica is a pod collector that competes for a lease in the subtest's namespace.
func (c cluster) replica(flags ...string) *process {
	c.t.Helper()
	return c.podGC(append([]string{"--leader-elect", "--leader-elect-resource-namespace=" + c.ns, "--delete-succeeded-after=1ms"}, flags...)...)
}

func (c cluster) makeOrphans() {
	c.t.Helper()
	meta := metav1.ObjectMeta{Name: "orphan", OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "gone", UID: "gone"}}}
	_, err := c.Client.CoreV1().ConfigMaps(c.ns).Create(c.t.Context(), &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{})
	c.must(err)
	_, err = c.Client.CoreV1().Secrets(c.ns).Create(c.t.Context(), &corev1.Secret{ObjectMeta: meta}, metav1.CreateOptions{})
	c.must(err)
}

func dryRunWritesNothing(c cluster) {
	c.makePod("finished", succeeded)
	c.makePod("nodeless", running, on("nowhere"))
	c.makeOrphans()
	before := len(c.writes("/"))

	p := c.replica("--dry-run", "--kubeconfig="+c.Kubeconfig, "--pod-gc-node-quarantine=0", "--enable-garbage-collector")
	p.AwaitText(`"pod":"dry-run/finished"`)
	p.AwaitText(`"pod":"dry-run/nodeless"`)
	p.eventually("the orphans to be reported", func() error {
		return expect(p.metric(`swab_gc_actions_total{reason="OwnersGone",result="dry-run"`) >= 2, "they are not")
	})
	p.leaves("finished", "nodeless")
	p.Stop()
	if lines := p.Log("would delete pod"); len(lines) != 2 {
		c.t.Errorf("want each pod once, got %+v", lines)
	}
	if writes := c.writes("/")[before:]; len(writes) > 0 {
		c.t.Errorf("a dry run made the requests %q", writes)
	}
}

func ownerCollectorIsWiredUp(c cluster) {
	c.makeOrphans()
	p := c.controller("--enable-garbage-collector", "--ignore-resources=secrets,*.example.com", "--leader-elect=false", c.as("--enable-garbage-collector")).awaitReady()
	c.eventually("the ConfigMap to go", func() error {
		_, err := c.Client.CoreV1().ConfigMaps(c.ns).Get(c.t.Context(), "orphan", metav1.GetOptions{})
		return expect(apierrors.IsNotFound(err), "got %v", err)
	})
	p.awaitMetric("swab_gc_queued_objects", 0)
	if types, broken := p.metric("swab_gc_types"), p.metric("swab_gc_broken_types"); types == 0 || broken > 0 {
		c.t.Errorf("%v types are watched and %v broken", types, broken)
	}
	p.Stop()
	_, err := c.Client.CoreV1().Secrets(c.ns).Get(c.t.Context(), "orphan", metav1.GetOptions{})
	c.must(err)
}

func standbyTakesOver(c cluster) {
	user := c.as("--leader-elect", "--enable-pod-gc", "--delete-succeeded-after")
	// Nobody outwaits this lease, so a takeover shows that it was given up.
	first := c.replica(user, "--leader-elect-lease-duration=1h")
	first.awaitMetric(leader, 1)
	second := c.replica(user, "--leader-elect-lease-duration=5s").awaitReady()
	c.makePod("first", succeeded)
	first.leaves()
	if leads, passes := second.metric(leader), second.metric("swab_podgc_passes_total"); leads+passes > 0 {
		c.t.Errorf("the standby's gauge is %v, and it made %v passes", leads, passes)
	}
	first.Stop()
	second.awaitMetric(leader, 1)

	third := c.replica(user, "--leader-elect-lease-duration=5s").awaitReady()
	second.Kill()
	c.makePod("third", succeeded)
	third.leaves()
}

func forbiddenLeaseIsNotReady(c cluster) {
	c.makePod("finished", succeeded)
	p := c.replica("--leader-elect-lease-duration=5s")
	p.awaitPage("/readyz", http.StatusServiceUnavailable, `cannot get resource "leases"`)
	p.awaitPage("/healthz", http.StatusOK, "ok")
	c.must(c.havePods("finished"))
	c.grant(c.shippedRules("--leader-elect"))
	p.awaitReady().leaves()
}

func outlivesTheAPIServer(c cluster) {
	p := c.replica("--kubeconfig="+c.Kubeconfig, "--leader-elect-lease-duration=5s", "--enable-garbage-collector").awaitReady()
	c.must(c.StopAPIServer())
	p.AwaitText("lost the lease")
	p.awaitMetric(leader, 0)
	p.awaitPage("/readyz", http.StatusServiceUnavailable, "connection refused")
	p.awaitPage("/healthz", http.StatusOK, "ok")

	// One that starts during the outage waits too, and still ends cleanly.
	late := c.podGC("--kubeconfig="+c.Kubeconfig, "--enable-garbage-collector")
	late.awaitPage("/readyz", http.StatusServiceUnavailable, "connection refused")
	late.Stop()

	c.must(c.StartAPIServer(c.t.Context()))
	c.makePod("finished", succeeded)
	p.awaitReady().leaves()
	p.Stop()
}
