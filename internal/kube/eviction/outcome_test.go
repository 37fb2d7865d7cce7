package eviction

import (
	"context"
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func byWebhook(code int32) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Message: `admission webhook "a.example.com" denied the request: no`}}
}

// The replies that a real server can be made to give are tested in test/e2e/drain.
func TestRepliesThatLookLikeOthers(t *testing.T) {
	pod := &metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "1234"}
	budgets, pods := schema.GroupResource{Group: "policy", Resource: "poddisruptionbudgets"}, schema.GroupResource{Resource: "pods"}
	for err, want := range map[error]Outcome{
		apierrors.NewConflict(budgets, "web", errors.New("the object has been modified")):    Failed,
		apierrors.NewConflict(pods, "web", errors.New("the ResourceVersion does not match")): Failed,
		apierrors.NewNotFound(budgets, "web"):                                                Failed,
		apierrors.NewForbidden(pods, "web", errors.New("a policy denied the request")):       Rejected,
		apierrors.NewForbidden(pods, "web", errors.New("not yet ready to handle request")):   Refused,
		apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, "default"):       NamespaceGone,
		apierrors.NewTooManyRequests("busy", 1):                                              Throttled,
		byWebhook(429):                                                                       Postponed,
		byWebhook(404):                                                                       Refused,
		byWebhook(500):                                                                       Refused,
		apierrors.NewUnauthorized("expired"):                                                 Denied,
		apierrors.NewInternalError(errors.New("etcd is away")):                               Failed,
		context.DeadlineExceeded:                                                             Failed,
	} {
		if got := Interpret(err, pod); got.Outcome != want || got.Done() || got.Err == nil {
			t.Errorf("%v: got %+v, want %s", err, got, want)
		}
	}
}
