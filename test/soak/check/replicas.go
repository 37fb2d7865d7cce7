package check

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
)

// Replicas says which Deployments lack the count that they were made with, have a second revision, or still have a label or an annotation of swab's.
func Replicas(ctx context.Context, client appsv1client.DeploymentInterface, want map[string]int32) error {
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	if len(list.Items) != len(want) {
		err = fmt.Errorf("there are %d Deployments, and not %d", len(list.Items), len(want))
	}
	for _, d := range list.Items {
		if *d.Spec.Replicas != want[d.Name] || d.Status.Replicas != want[d.Name] || d.Annotations["deployment.kubernetes.io/revision"] != "1" ||
			strings.Contains(fmt.Sprint(d.Labels, d.Annotations), "swab.dev/") {
			err = errors.Join(err, fmt.Errorf("%s has the count %d and %d pods, and not %d, with %v", d.Name, *d.Spec.Replicas, d.Status.Replicas, want[d.Name], d.Annotations))
		}
	}
	return err
}
