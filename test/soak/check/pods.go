package check

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Pods follows every pod through the API server.
type Pods struct {
	Record *Record
	// Guarded is the app whose pods only swab deletes, and of which its budget wants MinAvailable.
	Guarded      string
	MinAvailable int

	// Lifecycles counts the pods that ran a container and are gone, and Disruptions the ready guarded pods that were deleted.
	Lifecycles, Disruptions atomic.Int64

	known map[types.UID]history
}

type history struct{ guarded, ran, wasReady, leaving bool }

// Follow returns when ctx ends.
func (p *Pods) Follow(ctx context.Context, client corev1client.PodInterface) {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		list, err := client.List(ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		p.replace(list.Items)
		stream, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
		if err != nil {
			continue
		}
		for event := range stream.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				p.change(pod, event.Type == watch.Deleted)
			}
		}
	}
}

// replace judges nothing, since a list does not say in which order things happened.
func (p *Pods) replace(pods []corev1.Pod) {
	for uid := range p.known {
		if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.UID == uid }) {
			p.gone(uid)
		}
	}
	for i := range pods {
		p.note(&pods[i])
	}
}

func (p *Pods) change(pod *corev1.Pod, deleted bool) {
	before := p.known[pod.UID]
	if p.note(pod); deleted {
		p.gone(pod.UID)
	}
	if !before.guarded || before.leaving || !ready(pod) || !deleted && pod.DeletionTimestamp == nil {
		return
	}
	p.Disruptions.Add(1)
	// A pod that a fault has made unready still counts: the budget may not have heard of that yet.
	available := 0
	for _, other := range p.known {
		if other.guarded && other.wasReady && !other.leaving {
			available++
		}
	}
	if available < p.MinAvailable {
		p.Record.Violation("the deletion of %s left %d pods, and its budget wants %d", pod.Name, available, p.MinAvailable)
	}
}

func (p *Pods) note(pod *corev1.Pod) {
	if p.known == nil {
		p.known = map[types.UID]history{}
	}
	h := p.known[pod.UID]
	h.guarded, h.leaving = pod.Labels["app"] == p.Guarded, pod.DeletionTimestamp != nil
	h.wasReady = h.wasReady || ready(pod)
	h.ran = h.ran || slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.ContainerID != "" })
	p.known[pod.UID] = h
}

func (p *Pods) gone(uid types.UID) {
	if p.known[uid].ran {
		p.Lifecycles.Add(1)
	}
	delete(p.known, uid)
}

func ready(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
