package scene

import (
	"errors"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

// DefaultAccount is the user that a pod in the default namespace is.
const DefaultAccount = "system:serviceaccount:default:default"

// Grant adds to what a user may do, and waits until the first of the rules holds.
func Grant(t T, l *lab.Lab, user string, rules ...rbacv1.PolicyRule) {
	t.Helper()
	ctx, rbac, meta := t.Context(), l.Client.RbacV1(), metav1.ObjectMeta{Name: "test-" + NewID()[:12]}
	_, roleErr := rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}, metav1.CreateOptions{})
	_, bindingErr := rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}, metav1.CreateOptions{})
	if err := errors.Join(roleErr, bindingErr); err != nil {
		t.Fatalf("%v", err)
	}
	// The authorizer compares "pods/eviction" as a whole, so the subresource need not be split off.
	wanted := &authorizationv1.ResourceAttributes{Group: rules[0].APIGroups[0], Resource: rules[0].Resources[0], Verb: rules[0].Verbs[0]}
	labtest.Eventually(t, "the grant to hold", func() error {
		review, err := l.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: wanted},
		}, metav1.CreateOptions{})
		if err == nil && !review.Status.Allowed {
			return errors.New("it is still refused")
		}
		return err
	})
}
