package operator

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/swab-gc/swab/gc"
)

func TestANamespaceGoesWithItsContents(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	environment := &envtest.Environment{ControlPlaneStartTimeout: 3 * time.Minute, ControlPlaneStopTimeout: 3 * time.Minute}
	config, err := environment.Start()
	must(err)
	t.Cleanup(func() { must(environment.Stop()) })

	collector, err := gc.Start(t.Context(), config, gc.Options{FinishNamespaces: true})
	must(err)
	t.Cleanup(collector.Wait)

	api, err := client.New(config, client.Options{})
	must(err)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "settings"}}
	must(api.Create(t.Context(), namespace))
	must(api.Create(t.Context(), settings))
	must(api.Delete(t.Context(), namespace))
	for _, object := range []client.Object{namespace, settings} {
		must(wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
			return apierrors.IsNotFound(api.Get(ctx, client.ObjectKeyFromObject(object), object)), nil
		}))
	}
}
