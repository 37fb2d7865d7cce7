package gc_test

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/swab-gc/swab/gc"
)

// An envtest API server has no controller manager, so nothing cascades until a collector is started.
func Example() {
	environment := &envtest.Environment{}
	config, err := environment.Start()
	check(err)
	defer func() { check(environment.Stop()) }()

	ctx, cancel := context.WithCancel(context.Background())
	collector, err := gc.Start(ctx, config, gc.Options{FinishNamespaces: true})
	check(err)
	defer func() { cancel(); collector.Wait() }()

	maps := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps("default")
	owner, err := maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner"}}, metav1.CreateOptions{})
	check(err)
	refs := []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID}}
	_, err = maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "dependent", OwnerReferences: refs}}, metav1.CreateOptions{})
	check(err)

	check(maps.Delete(ctx, "owner", metav1.DeleteOptions{}))
	check(wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		_, err = maps.Get(ctx, "dependent", metav1.GetOptions{})
		return apierrors.IsNotFound(err), nil
	}))
	fmt.Println(err)
	// Output: configmaps "dependent" not found
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
