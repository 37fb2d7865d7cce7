// Package kube makes clients for the few API groups that swab uses. client-go's whole clientset would add
// a fifth to the binary, which the agent maps on every node.
package kube

import (
	"errors"

	batchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	policyv1 "k8s.io/client-go/kubernetes/typed/policy/v1"
	storagev1 "k8s.io/client-go/kubernetes/typed/storage/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

// Client is a part of kubernetes.Interface, so a test may pass one of those.
type Client interface {
	BatchV1() batchv1.BatchV1Interface
	CoordinationV1() coordinationv1.CoordinationV1Interface
	CoreV1() corev1.CoreV1Interface
	PolicyV1() policyv1.PolicyV1Interface
	StorageV1() storagev1.StorageV1Interface
}

type client struct {
	batch        batchv1.BatchV1Interface
	coordination coordinationv1.CoordinationV1Interface
	core         corev1.CoreV1Interface
	policy       policyv1.PolicyV1Interface
	storage      storagev1.StorageV1Interface
}

func (c *client) BatchV1() batchv1.BatchV1Interface                      { return c.batch }
func (c *client) CoordinationV1() coordinationv1.CoordinationV1Interface { return c.coordination }
func (c *client) CoreV1() corev1.CoreV1Interface                         { return c.core }
func (c *client) PolicyV1() policyv1.PolicyV1Interface                   { return c.policy }
func (c *client) StorageV1() storagev1.StorageV1Interface                { return c.storage }

// New makes a client whose groups share one connection and one rate limit.
func New(config *rest.Config) (Client, error) {
	shared := *config
	if shared.RateLimiter == nil && shared.QPS > 0 {
		shared.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(shared.QPS, max(shared.Burst, 1))
	}
	http, err := rest.HTTPClientFor(&shared)
	if err != nil {
		return nil, err
	}
	var c client
	var errs [5]error
	c.batch, errs[0] = batchv1.NewForConfigAndClient(&shared, http)
	c.coordination, errs[1] = coordinationv1.NewForConfigAndClient(&shared, http)
	c.core, errs[2] = corev1.NewForConfigAndClient(&shared, http)
	c.policy, errs[3] = policyv1.NewForConfigAndClient(&shared, http)
	c.storage, errs[4] = storagev1.NewForConfigAndClient(&shared, http)
	return &c, errors.Join(errs[:]...)
}
