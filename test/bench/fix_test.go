//go:build linux && bench

package bench

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

// BenchmarkFix clears a namespace of 5,000 objects behind one finalizer, beside a bare list and 20 workers that only patch.
// Both then touch the namespace, which spares the namespace controller's back-off, and both are timed until it is gone.
func BenchmarkFix(b *testing.B) {
	const count, rounds, finalizer = 5000, 7, "example.com/cleanup"
	s := &cluster{b: b, binary: fixture.Static(b), Lab: labtest.Start(b, lab.Options{})}
	s.core = s.connect()
	b.ReportMetric(0, "ns/op")
	var fixes, bares []run
	for round := range rounds {
		name := fmt.Sprint("bare-", round)
		s.stuckNamespace(name, count, finalizer)
		started := time.Now()
		list, err := s.core.ConfigMaps(name).List(b.Context(), metav1.ListOptions{})
		s.must(err)
		s.inParallel(len(list.Items), func(ctx context.Context, i int) error {
			_, err := s.core.ConfigMaps(name).Patch(ctx, list.Items[i].Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
			return err
		})
		patched := time.Since(started)
		_, err = s.core.Namespaces().Patch(b.Context(), name, types.MergePatchType, []byte(`{"metadata":{"annotations":{"touched":"1"}}}`), metav1.PatchOptions{})
		for ; err == nil; time.Sleep(50 * time.Millisecond) {
			_, err = s.core.Namespaces().Get(b.Context(), name, metav1.GetOptions{})
		}
		if bares = append(bares, run{Took: time.Since(started)}); !apierrors.IsNotFound(err) {
			b.Fatal(err)
		}

		name = fmt.Sprint("swab-", round)
		s.stuckNamespace(name, count, finalizer)
		r, out := s.timeSwab("fix", "namespace/"+name, "--apply", "--yes", "--remove-finalizer="+finalizer, "--backup-dir="+b.TempDir())
		if fixes = append(fixes, r); !strings.HasSuffix(out, " is gone.\n") {
			b.Fatal(out)
		}
		b.Logf("swab %+v; bare %v, of which the patches took %v", r, bares[round].Took, patched)
	}
	target(b, "x-bare", median(fixes).Took.Seconds()/median(bares).Took.Seconds(), 1.5)
}

// stuckNamespace returns once the namespace controller has deleted all that is in it.
func (s *cluster) stuckNamespace(name string, count int, finalizer string) {
	ctx := s.b.Context()
	_, err := s.core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	s.must(err)
	s.inParallel(count, func(ctx context.Context, i int) error {
		_, err := s.core.ConfigMaps(name).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("held-", i), Finalizers: []string{finalizer}}}, metav1.CreateOptions{})
		return err
	})
	s.must(s.core.Namespaces().Delete(ctx, name, metav1.DeleteOptions{}))
	labtest.EventuallyWithin(s.b, labtest.LongTimeout, "the namespace to be stuck", func() error {
		namespace, err := s.core.Namespaces().Get(ctx, name, metav1.GetOptions{})
		if status := fmt.Sprint(namespace.Status.Conditions); err == nil && !strings.Contains(status, fmt.Sprintf("%s in %d resource", finalizer, count)) {
			err = fmt.Errorf("its conditions are %s", status)
		}
		return err
	})
}
