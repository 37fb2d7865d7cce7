package kube

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/kube/eviction"
)

// evictTimeout leaves room for an admission webhook, which may take 30 s.
const evictTimeout = 40 * time.Second

// OwnEvictionKey marks the Evictions that swab sends, which its own webhook lets pass.
const OwnEvictionKey = "swab.dev/own-eviction"

// EvictOptions change how a pod is removed. The zero value is safe.
type EvictOptions struct {
	// GracePeriodSeconds replaces the pod's own, unless it is nil or negative.
	// With 0 the pod object goes at once, without a word from its kubelet.
	GracePeriodSeconds *int64
	// ResourceVersion, if set, is a second precondition: the pod must not have changed since it was read.
	ResourceVersion string
	// Propagation, if set, says what becomes of the pod's dependents.
	Propagation *metav1.DeletionPropagation
	// DryRun has the server judge the request and store nothing. It spends no budget,
	// so pods that share a budget of one all pass.
	DryRun bool
	// Labels go on the Eviction, where admission can select by them.
	Labels map[string]string
	// SkipLookup leaves out the read with which Evict makes sure of the UID. Set it only
	// for a pod that has just been read, or that no budget selects.
	SkipLookup bool
}

// Evictor is the one place that evicts or deletes a pod, except for collection by owner reference, which treats all types alike.
// Every request carries the pod's UID as a precondition and is sent once: whether to try again is the caller's decision.
type Evictor struct {
	core rest.Interface
}

// NewEvictor takes a client for the core v1 API, such as CoreV1().RESTClient().
func NewEvictor(core rest.Interface) Evictor { return Evictor{core: core} }

// Evict asks for a pod's removal within its disruption budget.
// It needs get on pods and create on pods/eviction.
func (e Evictor) Evict(ctx context.Context, pod eviction.Pod, options EvictOptions) eviction.Result {
	if pod.GetUID() == "" {
		return noUID
	}
	ctx, cancel := context.WithTimeout(ctx, evictTimeout)
	defer cancel()
	// The server checks the precondition last, when it has already used up a disruption of the other pod's budget.
	if !options.SkipLookup {
		var current corev1.Pod
		if err := about(e.core.Get(), pod).Do(ctx).Into(&current); err != nil {
			return eviction.InterpretLookup(err, pod)
		}
		if current.UID != pod.GetUID() {
			return eviction.Result{Outcome: eviction.Replaced}
		}
	}
	request := about(e.core.Post(), pod).SubResource("eviction")
	// Admission learns of a dry run from the URL alone, and a webhook would otherwise act for real.
	if options.DryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	return send(ctx, request, pod, &policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.GetNamespace(), Name: pod.GetName(), Labels: options.Labels, Annotations: map[string]string{OwnEvictionKey: "true"}},
		DeleteOptions: options.forDeleting(pod),
	})
}

// Delete removes a pod whatever its budget says. It needs delete on pods.
func (e Evictor) Delete(ctx context.Context, pod eviction.Pod, options EvictOptions) eviction.Result {
	if pod.GetUID() == "" {
		return noUID
	}
	ctx, cancel := context.WithTimeout(ctx, evictTimeout)
	defer cancel()
	return send(ctx, about(e.core.Delete(), pod), pod, options.forDeleting(pod))
}

var noUID = eviction.Result{Outcome: eviction.Refused, Err: errors.New("a pod is never removed by name alone, and this one has no UID")}

func (o EvictOptions) forDeleting(pod eviction.Pod) *metav1.DeleteOptions {
	options := metav1.NewPreconditionDeleteOptions(string(pod.GetUID()))
	options.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}
	options.PropagationPolicy = o.Propagation
	if o.ResourceVersion != "" {
		options.Preconditions.ResourceVersion = &o.ResourceVersion
	}
	// The server would turn a negative period into one second.
	if o.GracePeriodSeconds != nil && *o.GracePeriodSeconds >= 0 {
		options.GracePeriodSeconds = o.GracePeriodSeconds
	}
	if o.DryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return options
}

// about also turns off the ten silent retries with which client-go answers a Retry-After.
func about(request *rest.Request, pod eviction.Pod) *rest.Request {
	return request.Namespace(pod.GetNamespace()).Resource("pods").Name(pod.GetName()).MaxRetries(0)
}

// send encodes the body itself, so that the client's scheme need not know the policy group.
func send(ctx context.Context, request *rest.Request, pod eviction.Pod, body runtime.Object) eviction.Result {
	encoded, err := json.Marshal(body)
	if err == nil {
		err = request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(encoded).Do(ctx).Error()
	}
	return eviction.Interpret(err, pod)
}
