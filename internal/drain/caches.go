package drain

import (
	"cmp"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube"
)

// pollInterval is the pace of a drain that may list but not watch.
const pollInterval = 2 * time.Second

// fewNodes is how many nodes get watches of their own. A field selector can name only one node, so
// a larger drain watches all nodes and pods once, which for these few would be far more than they need.
const fewNodes = 3

func watch[T kube.Object](ctx context.Context, running *sync.WaitGroup, wake func(), what string, source kube.Source[T], keep func(T) bool) *kube.Cache[T] {
	cache := kube.NewCache("listing "+what, source, func(object T) T { return object })
	ctx, stop := context.WithCancel(ctx)
	cache.Keep, cache.Poll, cache.Changed = keep, pollInterval, func() {
		// A drain that does without a cache does so to its end, and does not ask again and again.
		if cache.Lists() == 0 && apierrors.IsForbidden(cache.Err()) {
			stop()
		}
		wake()
	}
	running.Go(func() {
		defer stop()
		cache.Run(ctx)
	})
	return cache
}

// ClusterCaches hold what the drains of all nodes share.
type ClusterCaches struct {
	budgets *kube.Cache[*policyv1.PodDisruptionBudget]
	// attachments is nil with SkipVolumes.
	attachments *kube.Cache[*storagev1.VolumeAttachment]
	// namespaces is nil unless the rules need them.
	namespaces *kube.Cache[*corev1.Namespace]
}

// WatchCluster fills the caches until ctx ends, and calls wake when they change.
func (d Drainer) WatchCluster(ctx context.Context, running *sync.WaitGroup, wake func()) *ClusterCaches {
	caches := &ClusterCaches{budgets: watch(ctx, running, wake, budgetsSource, d.budgets(), nil)}
	if !d.SkipVolumes {
		caches.attachments = watch(ctx, running, wake, "volume attachments", d.attachments(), nil)
	}
	if d.Rules.NeedNamespaces() {
		caches.namespaces = watch(ctx, running, wake, namespacesSource, d.namespaces(), nil)
	}
	return caches
}

func (c *ClusterCaches) snapshot() plan.Snapshot {
	s := plan.Snapshot{BudgetsUnseen: c.budgets.Err() != nil, Budgets: c.budgets.All(), Nodes: map[string]plan.NodeSnapshot{}}
	if c.namespaces != nil {
		s.Namespaces = labelsByName(c.namespaces.All())
	}
	if c.attachments == nil {
		return s
	}
	s.Attachments = &plan.Attachments{Err: c.attachments.Err(), Items: c.attachments.All()}
	// A drain starts without their list only if that is forbidden.
	if c.attachments.Lists() == 0 {
		s.Attachments = &plan.Attachments{InNodeStatus: true}
	}
	return s
}

// namespacesErr keeps pods from going by the wrong rule.
func (c *ClusterCaches) namespacesErr() error {
	if c.namespaces == nil {
		return nil
	}
	return c.namespaces.Err()
}

// nodeCaches hold some nodes and their pods.
type nodeCaches struct {
	names []string
	// nodes is nil if shared gives the one node, from the controller's cache.
	nodes  *kube.Cache[*corev1.Node]
	shared func() (*corev1.Node, error)
	pods   *kube.Cache[*corev1.Pod]
}

func (r *Runner) watchNodes(names ...string) *nodeCaches {
	d, wanted := r.drainer, sets.New(names...)
	what, nodes, pods := "the nodes", d.nodes(fields.Everything()), d.podsIn(metav1.NamespaceAll, "", fields.Everything())
	if len(names) == 1 {
		what, nodes, pods = "node "+names[0], d.nodes(fields.OneTermEqualSelector("metadata.name", names[0])), d.podsOn(names[0])
	}
	c := &nodeCaches{names: names, shared: r.shared}
	c.pods = watch(r.ctx, &r.running, r.wake, "the pods of "+what, pods, func(pod *corev1.Pod) bool { return wanted.Has(pod.Spec.NodeName) })
	if c.shared == nil {
		c.nodes = watch(r.ctx, &r.running, r.wake, what, nodes, func(node *corev1.Node) bool { return wanted.Has(node.Name) })
	}
	return c
}

func (c *nodeCaches) err() error {
	if c.nodes == nil {
		return c.pods.Err()
	}
	return cmp.Or(c.nodes.Err(), c.pods.Err())
}

// fill adds its nodes to a snapshot. otherErr is another reason why they are out of date.
func (c *nodeCaches) fill(nodes map[string]plan.NodeSnapshot, otherErr error) {
	err, byNode := cmp.Or(c.err(), otherErr), map[string][]*corev1.Pod{}
	for _, pod := range c.pods.All() {
		byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pod)
	}
	for _, name := range c.names {
		seen := plan.NodeSnapshot{Pods: byNode[name]}
		if c.nodes == nil {
			seen.Node, seen.Err = c.shared()
		} else {
			seen.Node, _ = c.nodes.Get("", name)
		}
		seen.Err = cmp.Or(seen.Err, err)
		nodes[name] = seen
	}
}
