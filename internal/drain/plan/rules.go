package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// The actions that only a rule has: to leave a pod where it is, and to start a new one before it goes.
const (
	Skip       Action = "skip"
	SurgeFirst Action = "surge"
)

// Rule is one entry of a rules file. It matches a pod if all of the conditions that it has do.
type Rule struct {
	Namespace, OwnerKind        string
	NamespaceSelector, Selector labels.Selector

	Priority *int64
	// Action is empty, Evict, Delete, Wait, Skip or SurgeFirst.
	Action Action
	// Timeout bounds Wait, from the start of the node's drain. With 0, nothing does.
	Timeout time.Duration
	// AllEmptyDirs allows the loss of every emptyDir, and EmptyDirs that of the named ones.
	AllEmptyDirs bool
	EmptyDirs    []string
}

// Rules are tried in order, and the first that matches a pod is the only one that applies to it.
type Rules []Rule

// NeedNamespaces reports whether Snapshot.Namespaces has to be filled.
func (all Rules) NeedNamespaces() bool {
	return slices.ContainsFunc(all, func(r Rule) bool { return r.NamespaceSelector != nil })
}

func (r Rule) matches(pod *corev1.Pod, namespace labels.Set) bool {
	return (r.Namespace == "" || r.Namespace == pod.Namespace) && (r.OwnerKind == "" || ownedByKind(pod, r.OwnerKind)) &&
		(r.Selector == nil || r.Selector.Matches(labels.Set(pod.Labels))) && (r.NamespaceSelector == nil || r.NamespaceSelector.Matches(namespace))
}

// ownedByKind knows a Deployment's pod by the hash that ends the name of its ReplicaSet.
func ownedByKind(pod *corev1.Pod, kind string) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return false
	}
	hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	return strings.EqualFold(kind, owner.Kind) ||
		strings.EqualFold(kind, "Deployment") && owner.Kind == "ReplicaSet" && hash != "" && strings.HasSuffix(owner.Name, "-"+hash)
}

// applyRules fills in what the pod's annotations leave open, and notes what that was.
func (c classifier) applyRules(pod *corev1.Pod, w *settings) {
	i := slices.IndexFunc(c.Rules, func(r Rule) bool { return r.matches(pod, c.namespaces[pod.Namespace]) })
	if i < 0 {
		return
	}
	rule, chose := c.Rules[i], []string(nil)
	if rule.Priority != nil && !w.prioritized {
		w.prioritized, w.priority, chose = true, *rule.Priority, append(chose, fmt.Sprint("priority ", *rule.Priority))
	}
	switch rule.Action {
	case SurgeFirst:
		if !w.surgeAnnotated {
			w.surge, chose = true, append(chose, "surge")
		}
	case Evict, Delete:
		if w.surge = w.surge && w.surgeAnnotated; !w.deleteAnnotated {
			w.delete, chose = rule.Action == Delete, append(chose, string(rule.Action))
		}
	case Skip:
		w.skip, chose = status{reason: RuleSkips, message: fmt.Sprintf("rule %d skips it", i+1)}, []string{"skip"}
	case Wait:
		hold := hold{status: status{reason: WaitsToFinish, message: fmt.Sprintf("rule %d lets it finish", i+1)}}
		if rule.Timeout > 0 {
			hold.until, hold.message = c.started.Add(rule.Timeout), fmt.Sprintf("%s, for up to %s", hold.message, rule.Timeout)
		}
		w.holds, chose = append(w.holds, hold), append(chose, "wait")
	}
	if w.allEmptyDirs, w.emptyDirs = rule.AllEmptyDirs, rule.EmptyDirs; rule.AllEmptyDirs || len(rule.EmptyDirs) > 0 {
		chose = append(chose, "deleteEmptyDir")
	}
	if len(chose) > 0 {
		w.source.Rule, w.source.RuleChose = i+1, strings.Join(chose, ", ")
	}
}
