package drain

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/swab-gc/swab/internal/kube"
)

// If a later list failed in another way, no volume would seem to be attached, and a CSI driver could go too early.
func TestADrainThatMayNotListAttachmentsKeepsToTheNodesStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lists := 0
		source := kube.Source[*storagev1.VolumeAttachment]{ListPage: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
			if lists++; lists == 1 {
				return nil, apierrors.NewForbidden(storagev1.Resource("volumeattachments"), "", errors.New("no"))
			}
			return nil, apierrors.NewTooManyRequests("busy", 1)
		}}
		var running sync.WaitGroup
		caches := ClusterCaches{budgets: &kube.Cache[*policyv1.PodDisruptionBudget]{}, attachments: watch(t.Context(), &running, func() {}, "attachments", source, nil)}
		time.Sleep(time.Minute) // The bubble's clock makes this take no time.
		synctest.Wait()
		if got := caches.snapshot().Attachments; !got.InNodeStatus || got.Err != nil || lists != 1 {
			t.Errorf("got %+v after %d lists", got, lists)
		}
	})
}
