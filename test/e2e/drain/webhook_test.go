//go:build linux

package drain

import (
	"crypto/tls"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/swab-gc/swab/internal/kube"
)

func (w *env) ownNamespace() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.Namespace}}
}

var evictions = registrationv1.RuleWithOperations{
	Operations: []registrationv1.OperationType{registrationv1.Create},
	Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"}},
}

// refuseEvictions registers a webhook that refuses to evict one pod, and waits until it applies.
// It counts the requests that were not dry runs, on which an operator would begin to move the pod.
func (w *env) refuseEvictions(pod *corev1.Pod, refusal metav1.Status) (forReal *atomic.Int32) {
	w.Helper()
	forReal = new(atomic.Int32)
	listener, err := w.Lab.Listen()
	w.must(err)
	certificate, key, err := cert.GenerateSelfSignedCertKey(listener.Addr().(*net.TCPAddr).IP.String(), nil, nil)
	w.must(err)
	pair, err := tls.X509KeyPair(certificate, key)
	w.must(err)
	server := &httptest.Server{Listener: listener, TLS: &tls.Config{Certificates: []tls.Certificate{pair}}}
	server.Config = &http.Server{Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if review.Request.Name == pod.Name {
			if review.Response.Allowed, review.Response.Result = false, &refusal; !*review.Request.DryRun {
				forReal.Add(1)
			}
		}
		_ = json.NewEncoder(out).Encode(review)
	})}
	server.StartTLS()
	w.Cleanup(server.Close)
	w.ok(w.client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(w.ctx, &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: named(w.Namespace),
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "mover.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNoneOnDryRun),
			ClientConfig:      registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: certificate},
			NamespaceSelector: w.ownNamespace(), Rules: []registrationv1.RuleWithOperations{evictions},
		}},
	}, metav1.CreateOptions{}))
	w.eventually("the webhook to apply", func() bool { return w.evictor().Evict(w.ctx, pod, kube.EvictOptions{DryRun: true}).ByWebhook() })
	return forReal
}

// forbidEvictions has an admission policy refuse to evict one pod, and waits until it applies.
func (w *env) forbidEvictions(pod *corev1.Pod) {
	w.Helper()
	admission := w.client.AdmissionregistrationV1()
	w.ok(admission.ValidatingAdmissionPolicies().Create(w.ctx, &registrationv1.ValidatingAdmissionPolicy{
		ObjectMeta: named(w.Namespace), Spec: registrationv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &registrationv1.MatchResources{NamespaceSelector: w.ownNamespace(), ResourceRules: []registrationv1.NamedRuleWithOperations{{RuleWithOperations: evictions}}},
			Validations:      []registrationv1.Validation{{Expression: "request.name != '" + pod.Name + "'", Message: "not during the freeze"}},
		},
	}, metav1.CreateOptions{}))
	w.ok(admission.ValidatingAdmissionPolicyBindings().Create(w.ctx, &registrationv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: named(w.Namespace),
		Spec:       registrationv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: w.Namespace, ValidationActions: []registrationv1.ValidationAction{registrationv1.Deny}},
	}, metav1.CreateOptions{}))
	w.eventually("the policy to apply", func() bool { return w.evictor().Evict(w.ctx, pod, kube.EvictOptions{DryRun: true}).Final() })
}
