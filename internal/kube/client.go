// Package kube is how swab talks to an API server. It has one of each: client, pager, watch, cache, Event writer and evictor.
package kube

import (
	"cmp"
	"errors"
	"math"

	"k8s.io/client-go/discovery"
	appsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	authenticationv1 "k8s.io/client-go/kubernetes/typed/authentication/v1"
	batchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	policyv1 "k8s.io/client-go/kubernetes/typed/policy/v1"
	storagev1 "k8s.io/client-go/kubernetes/typed/storage/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

// Client is the part of kubernetes.Interface that swab uses, so a test may pass one of those.
// client-go's whole clientset would add a fifth to the binary, which the agent maps on every node.
type Client interface {
	AppsV1() appsv1.AppsV1Interface
	AuthenticationV1() authenticationv1.AuthenticationV1Interface
	BatchV1() batchv1.BatchV1Interface
	CoordinationV1() coordinationv1.CoordinationV1Interface
	CoreV1() corev1.CoreV1Interface
	PolicyV1() policyv1.PolicyV1Interface
	StorageV1() storagev1.StorageV1Interface
}

// Clientset is a Client that can also discover types and read the metadata of any.
type Clientset struct {
	Client
	Metadata  metadata.Interface
	Discovery *discovery.DiscoveryClient
}

type groups struct {
	apps           appsv1.AppsV1Interface
	authentication authenticationv1.AuthenticationV1Interface
	batch          batchv1.BatchV1Interface
	coordination   coordinationv1.CoordinationV1Interface
	core           corev1.CoreV1Interface
	policy         policyv1.PolicyV1Interface
	storage        storagev1.StorageV1Interface
}

func (g *groups) AppsV1() appsv1.AppsV1Interface { return g.apps }
func (g *groups) AuthenticationV1() authenticationv1.AuthenticationV1Interface {
	return g.authentication
}
func (g *groups) BatchV1() batchv1.BatchV1Interface                      { return g.batch }
func (g *groups) CoordinationV1() coordinationv1.CoordinationV1Interface { return g.coordination }
func (g *groups) CoreV1() corev1.CoreV1Interface                         { return g.core }
func (g *groups) PolicyV1() policyv1.PolicyV1Interface                   { return g.policy }
func (g *groups) StorageV1() storagev1.StorageV1Interface                { return g.storage }

// New makes clients that share one connection pool. limiter replaces the config's rate limit.
// With nil there is none, and the caller bounds its own requests.
func New(config *rest.Config, limiter flowcontrol.RateLimiter) (*Clientset, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter, config.UserAgent = -1, limiter, cmp.Or(config.UserAgent, "swab")
	http, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	var g groups
	c := Clientset{Client: &g}
	var errs [9]error
	c.Metadata, errs[0] = metadata.NewForConfigAndClient(config, http)
	c.Discovery, errs[1] = discovery.NewDiscoveryClientForConfigAndClient(config, http)
	g.batch, errs[2] = batchv1.NewForConfigAndClient(config, http)
	g.coordination, errs[3] = coordinationv1.NewForConfigAndClient(config, http)
	g.core, errs[4] = corev1.NewForConfigAndClient(config, http)
	g.policy, errs[5] = policyv1.NewForConfigAndClient(config, http)
	g.storage, errs[6] = storagev1.NewForConfigAndClient(config, http)
	g.apps, errs[7] = appsv1.NewForConfigAndClient(config, http)
	g.authentication, errs[8] = authenticationv1.NewForConfigAndClient(config, http)
	return &c, errors.Join(errs[:]...)
}

// RateLimit makes a limiter for New, or nil if qps is not above 0. A burst of 0 means one second's worth.
func RateLimit(qps float32, burst int) flowcontrol.RateLimiter {
	if qps <= 0 {
		return nil
	}
	return flowcontrol.NewTokenBucketRateLimiter(qps, cmp.Or(burst, int(min(math.Ceil(float64(qps)), math.MaxInt32))))
}
