package podgc

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/kube"
)

// caches hold the cluster as the watches show it.
type caches struct {
	nodes        *kube.Cache[node]
	scopes       []scope
	all          []watched
	missingNodes *missingNodes
	// listed is closed once every cache has been filled.
	listed chan struct{}
}

// scope is one namespace, or all. Each has its own watches, so that a Role is enough and one that fails stops no other.
type scope struct {
	pods *kube.Cache[pod]
	// jobs is nil unless an age rule is on.
	jobs *kube.Cache[job]
}

type watched interface {
	Run(context.Context)
	Err() error
}

func newCaches(client kube.Client, options Options) *caches {
	c := &caches{missingNodes: &missingNodes{grace: options.NodeGrace}, listed: make(chan struct{})}
	var filled atomic.Bool
	changed := func() {
		if !filled.Load() && c.err() == nil && !filled.Swap(true) {
			close(c.listed)
		}
	}
	c.nodes = addCache(c, "nodes", kube.SourceOf[*corev1.Node](client.CoreV1().Nodes()), summarizeNode, func() {
		c.missingNodes.forget(c.hasNode)
		changed()
	})
	namespaces := slices.Compact(slices.Sorted(slices.Values(options.Namespaces)))
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		where := ""
		if namespace != metav1.NamespaceAll {
			where = " in " + namespace
		}
		pods := kube.SourceOf[*corev1.Pod](client.CoreV1().Pods(namespace))
		pods.LabelSelector = options.Selector.String()
		s := scope{pods: addCache(c, "pods"+where, pods, summarizePod, changed)}
		if options.byAge() {
			s.jobs = addCache(c, "jobs"+where, kube.SourceOf[*batchv1.Job](client.BatchV1().Jobs(namespace)), summarizeJob, changed)
		}
		c.scopes = append(c.scopes, s)
	}
	return c
}

func addCache[T kube.Object, V any](c *caches, what string, source kube.Source[T], transform func(T) V, changed func()) *kube.Cache[V] {
	source.PageTimeout = time.Minute // These are whole objects, and not only their metadata.
	cache := kube.NewCache(what, source, transform)
	cache.Changed, c.all = changed, append(c.all, cache)
	return cache
}

func (c *caches) err() error {
	var errs []error
	for _, cache := range c.all {
		errs = append(errs, cache.Err())
	}
	return errors.Join(errs...)
}

func (c *caches) hasNode(name string) bool {
	_, found := c.nodes.Get("", name)
	return found
}

// observe gives the state of each pod that can be seen. Leaving some out is safe for the threshold too:
// a pod goes only if enough others that would outlast it are seen.
func (c *caches) observe(now time.Time) []podState {
	if c.nodes.Err() != nil {
		// A node may come and go while nobody looks.
		c.missingNodes.update(nil, now)
		return nil
	}
	var states []podState
	missing := map[string]bool{}
	for _, s := range c.scopes {
		if s.pods.Err() != nil {
			continue
		}
		pods := s.pods.All()
		jobsKnown := s.jobs != nil && s.jobs.Err() == nil
		for i := range pods {
			p := &pods[i]
			n, found := c.nodes.Get("", p.node)
			if !found && p.node != "" {
				missing[p.node], n.gone = true, c.missingNodes.expired(p.node, now)
			}
			active := p.jobUID != ""
			if active && jobsKnown {
				j, _ := s.jobs.Get(p.namespace, p.jobName)
				active = j.stillNeeds(p)
			}
			states = append(states, podState{pod: p, onNode: n, jobActive: active})
		}
	}
	c.missingNodes.update(missing, now)
	return states
}
