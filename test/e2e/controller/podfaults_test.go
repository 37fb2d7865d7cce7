//go:build linux

package controller

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func capBoundsAPassAndRefusalsStarveNobody(c cluster) {
	for _, name := range []string{"a-refused", "b-refused", "c", "d", "e", "f", "g", "newest"} {
		c.makePod(name, succeeded)
	}
	p := c.podGC("--terminated-pod-gc-threshold=1", "--pod-gc-max-deletions=2", "--pod-gc-interval=1h", "--dry-run")
	p.awaitMetric("swab_podgc_backlog_pods", 5)
	if picked := p.AwaitLog("would delete pod", 2); len(picked) != 2 {
		c.t.Errorf("one pass picked %+v", picked)
	}

	c.podGC("--terminated-pod-gc-threshold=1", "--pod-gc-max-deletions=2", c.through(func(w http.ResponseWriter, r *http.Request) bool {
		refused := r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, "-refused")
		if refused {
			http.Error(w, "a webhook says no", http.StatusForbidden)
		}
		return refused
	})).leaves("a-refused", "b-refused", "newest")
}

// Each pod is garbage in the list that swab has, and no longer is when swab comes to delete it.
func laggingWatchDeletesNothing(c cluster) {
	repaired, marked := c.makeNode("repaired", corev1.ConditionFalse, outOfService), c.makeNode("marked", corev1.ConditionTrue)
	c.makePod("node-repaired", running, on(repaired))
	c.deletePods("node-repaired")
	c.makePod("node-marked", succeeded, on(marked))
	c.makePod("node-back", running, on(c.ns+"-back"))
	c.makePod("marked", succeeded)
	c.makePod("relabelled", succeeded)
	job := c.makeJob("unseen")
	c.makePod("job-unseen", succeeded, ownedBy(job))
	c.makePod("garbage", succeeded)

	listed := make(chan struct{})
	p := c.podGC("--delete-succeeded-after=1ms", "--pod-gc-node-quarantine=0", "--pod-gc-selector=!mine", c.through(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/pods/") {
			select {
			case <-listed:
			case <-r.Context().Done():
			}
		}
		if strings.HasSuffix(r.URL.Path, "/jobs") && !r.URL.Query().Has("watch") {
			r.URL.RawQuery += "&fieldSelector=metadata.name!%3Dunseen"
		}
		return frozenWatch(w, r, "pods") || frozenWatch(w, r, "nodes") || frozenWatch(w, r, "jobs")
	})).awaitReady()
	c.patchNode(repaired, `{"spec": {"taints": null}}`)
	c.keepNode(marked)
	c.makeNode("back", corev1.ConditionTrue)
	for name, label := range map[string]string{"marked": keepKey, "relabelled": "mine"} {
		_, err := c.pods().Patch(c.t.Context(), name, types.MergePatchType, []byte(`{"metadata": {"labels": {"`+label+`": "true"}}}`), metav1.PatchOptions{})
		c.must(err)
	}
	close(listed)

	survivors := []string{"node-repaired", "node-marked", "node-back", "marked", "relabelled", "job-unseen"}
	for _, name := range survivors {
		p.AwaitText(`"spared pod on a second look","feature":"pod-gc","pod":"` + c.ns + "/" + name + `"`)
	}
	p.leaves(survivors...)
}

// Each pod is replaced at the last moment: after swab has read it, and before its write arrives.
func namesakeSurvives(c cluster) {
	c.makePod("before-delete", succeeded)
	c.makePod("before-patch", running, on("nowhere"))
	var replaced sync.Map
	p := c.podGC("--delete-succeeded-after=1ms", "--pod-gc-node-quarantine=0", c.through(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet {
			return false
		}
		name := strings.Split(r.URL.Path, "/")[6]
		if _, done := replaced.LoadOrStore(name, true); !done {
			c.must(c.pods().Delete(r.Context(), name, *metav1.NewDeleteOptions(0)))
			c.makePod(name)
		}
		return false
	}))
	p.awaitMetric(`swab_podgc_pods_total{reason="SucceededLongAgo",result="gone"}`, 1)
	p.awaitMetric(`swab_podgc_pods_total{reason="NodeGone",result="spared"}`, 1)
	p.leaves("before-delete", "before-patch")
	if phase := c.pod("before-patch").Status.Phase; phase != corev1.PodPending {
		c.t.Errorf("the namesake is %s", phase)
	}
}

func failedReadsKeepPods(c cluster) {
	c.makePod("nodeless", running, on("nowhere"))
	var status atomic.Int32
	status.Store(http.StatusNotFound)
	p := c.podGC("--pod-gc-node-quarantine=0", c.through(func(w http.ResponseWriter, r *http.Request) bool {
		code := int(status.Load())
		if code == 0 || !strings.HasSuffix(r.URL.Path, "/nodes/nowhere") {
			return false
		}
		http.Error(w, "no such route", code)
		return true
	}))
	p.AwaitText("reading its node")
	for _, code := range []int32{http.StatusNotFound, http.StatusForbidden, http.StatusInternalServerError} {
		status.Store(code)
		p.leaves("nodeless")
	}
	status.Store(0)
	p.leaves()
}

func unreadableJobsKeepOnlyTheirPods(c cluster) {
	job := c.makeJob("deleted")
	c.makePod("of-job", succeeded, ownedBy(job))
	c.must(c.Client.BatchV1().Jobs(c.ns).Delete(c.t.Context(), job.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
	c.makePod("plain", succeeded)
	p := c.podGC("--delete-succeeded-after=1ms", c.as("--enable-pod-gc"))
	p.awaitPage("/readyz", http.StatusServiceUnavailable, `cannot list resource "jobs"`)
	p.leaves("of-job")
	if full := p.metric(`swab_podgc_passes_total{view="full"}`); full != 0 {
		c.t.Errorf("%v passes claim to have seen everything", full)
	}
	c.grant(c.shippedRules("--delete-succeeded-after"))
	p.awaitReady().leaves()
}
