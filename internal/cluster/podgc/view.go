package podgc

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/kube"
)

// view is the cluster as the watches show it.
type view struct {
	nodes      *kube.Cache[node]
	scopes     []scope
	quarantine *quarantine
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

func newView(client kube.Client, options Options) *view {
	v := &view{quarantine: &quarantine{length: options.Quarantine}, listed: make(chan struct{})}
	announce := sync.OnceFunc(func() { close(v.listed) })
	changed := func() {
		select {
		case <-v.listed:
		default:
			if v.err() == nil {
				announce()
			}
		}
	}
	v.nodes = kube.NewCache("nodes", kube.SourceOf[*corev1.Node](client.CoreV1().Nodes()), nodeFacts)
	v.nodes.Changed = func() {
		v.quarantine.release(v.hasNode)
		changed()
	}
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
		s := scope{pods: kube.NewCache("pods"+where, pods, podFacts)}
		s.pods.Changed = changed
		if options.byAge() {
			s.jobs = kube.NewCache("jobs"+where, kube.SourceOf[*batchv1.Job](client.BatchV1().Jobs(namespace)), jobFacts)
			s.jobs.Changed = changed
		}
		v.scopes = append(v.scopes, s)
	}
	return v
}

func (v *view) caches() []watched {
	all := []watched{v.nodes}
	for _, s := range v.scopes {
		if all = append(all, s.pods); s.jobs != nil {
			all = append(all, s.jobs)
		}
	}
	return all
}

func (v *view) watch(ctx context.Context, group *sync.WaitGroup) {
	for _, cache := range v.caches() {
		group.Go(func() { cache.Run(ctx) })
	}
}

func (v *view) err() error {
	var errs []error
	for _, cache := range v.caches() {
		errs = append(errs, cache.Err())
	}
	return errors.Join(errs...)
}

func (v *view) hasNode(name string) bool {
	_, found := v.nodes.Get("", name)
	return found
}

// observe gives the situation of each pod that can be seen. Leaving some out is safe for the threshold too:
// a pod goes only if enough others that would outlast it are in sight.
func (v *view) observe(now time.Time) []situation {
	if v.nodes.Err() != nil {
		// A node may come and go while nobody looks.
		v.quarantine.update(nil, now)
		return nil
	}
	var situations []situation
	missing := map[string]bool{}
	for _, s := range v.scopes {
		if s.pods.Err() != nil {
			continue
		}
		pods := s.pods.All()
		jobsKnown := s.jobs != nil && s.jobs.Err() == nil
		for i := range pods {
			p := &pods[i]
			n, found := v.nodes.Get("", p.node)
			if !found && p.node != "" {
				missing[p.node], n.gone = true, v.quarantine.over(p.node, now)
			}
			active := p.jobUID != ""
			if active && jobsKnown {
				j, _ := s.jobs.Get(p.namespace, p.jobName)
				active = j.stillNeeds(p)
			}
			situations = append(situations, situation{pod: p, onNode: n, jobActive: active})
		}
	}
	v.quarantine.update(missing, now)
	return situations
}
