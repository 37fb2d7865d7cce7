// Package eviction says what the reply to an eviction or a deletion means. It imports no client, so rules may use it.
package eviction

import (
	"errors"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Pod identifies one pod: a *corev1.Pod, its metadata, or a bare *metav1.ObjectMeta.
type Pod interface {
	GetNamespace() string
	GetName() string
	GetUID() types.UID
}

// Outcome is what the API server's reply means.
type Outcome string

// The outcomes.
const (
	// Accepted means that the pod is terminating, or already gone.
	Accepted Outcome = "Accepted"
	// Gone means that no pod has this name.
	Gone Outcome = "Gone"
	// Replaced means that the name now belongs to another pod, which was left alone.
	Replaced Outcome = "Replaced"
	// BudgetExhausted means that the pod's budget allows no disruption now.
	BudgetExhausted Outcome = "BudgetExhausted"
	// BudgetStale means that the budget's status has not caught up with its spec.
	BudgetStale Outcome = "BudgetStale"
	// MultipleBudgets means that several budgets select the pod, and so it cannot be evicted.
	MultipleBudgets Outcome = "MultipleBudgets"
	// Throttled means that the server asks for a pause: see Result.RetryAfter.
	Throttled Outcome = "Throttled"
	// Postponed means that a webhook asks for one.
	Postponed Outcome = "Postponed"
	// NamespaceGone means that the pod has outlived its namespace, in which no eviction can be created.
	NamespaceGone Outcome = "NamespaceGone"
	// NamespaceTerminating means that the namespace controller will delete the pod.
	NamespaceTerminating Outcome = "NamespaceTerminating"
	// Denied means that the caller is not authenticated or lacks the permission. Trying again will not help.
	Denied Outcome = "Denied"
	// Refused means that a webhook said no. Some do so while they move the pod themselves.
	Refused Outcome = "Refused"
	// Rejected means that an admission policy or the server itself said no, and will do so again.
	Rejected Outcome = "Rejected"
	// Failed means that there was no clear answer. The request may have taken effect, and is safe to repeat.
	Failed Outcome = "Failed"
)

// Result is the answer to one request.
type Result struct {
	Outcome Outcome
	// RetryAfter is the pause that the server asked for, or 0.
	RetryAfter time.Duration
	// Err has the server's words. It is nil exactly when Done is true.
	Err error
}

// Done reports whether there is nothing more to ask: the pod is on its way out, or gone.
func (r Result) Done() bool {
	return r.Outcome == Accepted || r.Outcome == Gone || r.Outcome == Replaced
}

// Final reports whether the same request would be refused again, until a person changes something.
func (r Result) Final() bool {
	return r.Outcome == Denied || r.Outcome == Rejected || r.Outcome == NamespaceGone
}

// ByWebhook reports whether an admission webhook has refused.
func (r Result) ByWebhook() bool { return r.Outcome == Refused || r.Outcome == Postponed }

// Interpret reads the reply to a request that was to remove the pod.
func Interpret(err error, pod Pod) Result {
	result := Result{Outcome: outcomeOf(err, pod)}
	if !result.Done() {
		seconds, _ := apierrors.SuggestsClientDelay(err)
		result.Err, result.RetryAfter = err, time.Duration(seconds)*time.Second
	}
	return result
}

// InterpretLookup reads the failure of the read that comes before an eviction. Admission has no say in that.
func InterpretLookup(err error, pod Pod) Result {
	result := Interpret(err, pod)
	if apierrors.IsForbidden(err) {
		result.Outcome = Denied
	}
	return result
}

func outcomeOf(err error, pod Pod) Outcome {
	if err == nil {
		return Accepted
	}
	reply, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return Failed
	}
	status := reply.Status()
	// A webhook chooses its own code, so only the words that the server puts before its message tell.
	if strings.HasPrefix(status.Message, `admission webhook "`) {
		if status.Code == http.StatusTooManyRequests {
			return Postponed
		}
		return Refused
	}
	switch status.Code {
	case http.StatusNotFound:
		return notFound(err, status.Details)
	case http.StatusConflict:
		// Other conflicts are races, such as that of two evictions for one budget's status.
		if strings.Contains(status.Message, string(pod.GetUID())) {
			return Replaced
		}
		return Failed
	case http.StatusTooManyRequests:
		return tooManyRequests(err)
	case http.StatusUnauthorized:
		return Denied
	case http.StatusForbidden:
		return forbidden(err)
	}
	switch {
	case status.Code < http.StatusInternalServerError && status.Code != http.StatusRequestTimeout:
		return rejected(err)
	case strings.Contains(status.Message, "more than one PodDisruptionBudget"): // This reply has no reason and no cause.
		return MultipleBudgets
	}
	return Failed
}

func notFound(err error, details *metav1.StatusDetails) Outcome {
	switch {
	// A proxy's 404 says nothing about the pod.
	case apierrors.IsUnexpectedServerError(err) || details == nil:
	case details.Kind == "pods":
		return Gone
	case details.Kind == "namespaces":
		return NamespaceGone
	}
	return Failed
}

// rejected does not take a proxy's word as final, nor that of an admission plugin which is still starting.
func rejected(err error) Outcome {
	if apierrors.IsUnexpectedServerError(err) || strings.Contains(err.Error(), "not yet ready to handle request") {
		return Refused
	}
	return Rejected
}

func tooManyRequests(err error) Outcome {
	if !apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
		return Throttled
	}
	if _, later := apierrors.SuggestsClientDelay(err); later {
		return BudgetStale
	}
	return BudgetExhausted
}

func forbidden(err error) Outcome {
	switch {
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return NamespaceTerminating
	case strings.Contains(err.Error(), `is forbidden: User "`): // Admission answers 403 too, in other words.
		return Denied
	}
	return rejected(err)
}
