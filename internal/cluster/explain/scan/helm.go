package scan

// This file finds interrupted Helm releases. It reads only labels, since a release's Secret holds its values.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

type release struct {
	namespace, name string
	inConfigMaps    bool
}

type revision struct {
	number int
	status string
	record *owners.Object
	began  time.Time
}

func (s *scanner) noteRevision(t *owners.Type, meta *metav1.ObjectMeta) {
	inConfigMaps := t.GroupResource() == corev1.Resource("configmaps")
	if meta.Labels["owner"] != "helm" || !inConfigMaps && t.GroupResource() != corev1.Resource("secrets") || meta.DeletionTimestamp != nil {
		return
	}
	r := release{meta.Namespace, meta.Labels["name"], inConfigMaps}
	if number, err := strconv.Atoi(meta.Labels["version"]); err == nil && r.name != "" {
		if s.releases[r] == nil {
			s.releases[r] = map[int]revision{}
		}
		s.releases[r][number] = revision{number, meta.Labels["status"], owners.ObjectOf(t, meta), meta.CreationTimestamp.Time}
	}
}

func (s *scanner) pendingReleases() {
	byName := func(a, b release) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	}
	for _, r := range slices.SortedFunc(maps.Keys(s.releases), byName) {
		newestFirst := slices.SortedFunc(maps.Values(s.releases[r]), func(a, b revision) int { return b.number - a.number })
		last := newestFirst[0]
		if !strings.HasPrefix(last.status, "pending-") || s.Now.Sub(last.began) < s.StuckAfter || !s.wanted(last.record.UID) {
			continue
		}
		step := why.Step{
			Do: "If no helm command is still running, uninstall it, since it has never been deployed", Command: r.command(s.Shell, "uninstall", r.name),
			Risk: "all that the release has created is deleted, claims too",
		}
		if i := slices.IndexFunc(newestFirst, func(old revision) bool { return old.status == "deployed" || old.status == "superseded" }); i >= 0 {
			step = why.Step{
				Do: "If no helm command is still running, roll it back", Command: r.command(s.Shell, "rollback", r.name, strconv.Itoa(newestFirst[i].number)),
				Risk: fmt.Sprint("its objects go back to revision ", newestFirst[i].number),
			}
		}
		cause := why.NewCause("helmrelease", r.namespace+"/"+r.name, report.Stuck, ReleasePending,
			fmt.Sprintf("revision %d is %s, and Helm refuses every upgrade while it is", last.number, last.status), step)
		cause.Since = last.began.UTC()
		s.add(cause, view.NameFrom("", last.record))
	}
}

var helmFlags = map[string]string{
	"--kubeconfig": "--kubeconfig", "--context": "--kube-context", "--server": "--kube-apiserver", "--as": "--kube-as-user", "--as-group": "--kube-as-group",
}

// command is empty if Helm lacks one of the user's connection flags, since it might then reach another cluster.
func (r release) command(shell view.Shell, args ...string) string {
	var translated view.Shell
	for _, flag := range shell.Flags {
		name, value, _ := strings.Cut(flag, "=")
		if helmFlags[name] == "" {
			return ""
		}
		translated.Flags = append(translated.Flags, helmFlags[name]+"="+value)
	}
	command := translated.Command("helm", r.namespace, args...)
	if r.inConfigMaps {
		return "HELM_DRIVER=configmap " + command
	}
	return command
}
