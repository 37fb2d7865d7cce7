package owners_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

func TestWhatBecomesOfTheContentsOfANamespace(t *testing.T) {
	of := func(resource string) *owners.Object { return &owners.Object{Type: typeNamed(resource)} }
	claim := terminating(of("persistentvolumeclaims"), owners.ClaimProtection)
	for name, c := range map[string]struct {
		// The first of the contents is judged.
		contents []*owners.Object
		partial  bool
		ignored  owners.Ignored
		want     report.Reason
	}{
		"deletes an object": {contents: []*owners.Object{of("secrets")}, want: owners.NamespaceDeleted},
		"deletes an object while another type is broken":    {contents: []*owners.Object{of("pods")}, partial: true, want: owners.NamespaceDeleted},
		"does not remove another controller's finalizer":    {contents: []*owners.Object{terminating(of("persistentvolumeclaims"), "example.com/pin")}},
		"does not take another type for a claim":            {contents: []*owners.Object{terminating(of("secrets"), owners.ClaimProtection)}},
		"looks for the kubelet of a deleted pod":            {contents: []*owners.Object{terminating(of("pods"), "example.com/pin")}, want: owners.NoKubelet},
		"releases a claim once there is no pod":             {contents: []*owners.Object{claim, of("pods.a")}, want: owners.ClaimUnused},
		"does not release a claim while there is a pod":     {contents: []*owners.Object{claim, terminating(of("pods"), "example.com/pin")}},
		"does not release a claim after a list that failed": {contents: []*owners.Object{claim}, partial: true},
		"does not release a claim if pods are ignored":      {contents: []*owners.Object{claim}, ignored: owners.Ignored{{Resource: "pods"}}},
	} {
		if got := owners.ContentReason(c.contents[0], owners.NoPods(c.contents, !c.partial, c.ignored)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhenADeletedPodHasNoKubelet(t *testing.T) {
	now, grace := time.Now(), new(int64(30))
	renewed := func(ago time.Duration) owners.Kubelet {
		return owners.Kubelet{Renewed: new(metav1.NewMicroTime(now.Add(-ago)))}
	}
	for name, c := range map[string]struct {
		grace   *int64
		node    string
		kubelet owners.Kubelet
		want    bool
	}{
		"there is no such node":                           {grace, "a", owners.Kubelet{Imaginary: true, SilentSince: now}, true},
		"its node has had no lease for five minutes":      {grace, "a", owners.Kubelet{SilentSince: now.Add(-5 * time.Minute)}, true},
		"does not finish it if the lease has just gone":   {grace, "a", owners.Kubelet{SilentSince: now.Add(-299 * time.Second)}, false},
		"the lease lapsed five minutes ago":               {grace, "a", renewed(5 * time.Minute), true},
		"does not finish it after a shorter silence":      {grace, "a", renewed(5*time.Minute - time.Second), false},
		"does not finish it if the node's clock is ahead": {grace, "a", renewed(-time.Hour), false},
		"does not finish a pod that was never scheduled":  {grace, "", owners.Kubelet{Imaginary: true}, false},
		"does not finish a pod that only finalizers keep": {new(int64(0)), "a", owners.Kubelet{Imaginary: true}, false},
		"does not finish a pod that has no grace period":  {nil, "a", owners.Kubelet{Imaginary: true}, false},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionGracePeriodSeconds: c.grace}, Spec: corev1.PodSpec{NodeName: c.node}}
		if got := owners.AwaitsKubelet(pod) && c.kubelet.Gone(now); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestWhichNamespaceIsEmptied(t *testing.T) {
	for name, c := range map[string]struct {
		uid       types.UID
		finalizer corev1.FinalizerName
		want      bool
	}{
		"the one that was deleted":    {"1", corev1.FinalizerKubernetes, true},
		"not a new one with its name": {"2", corev1.FinalizerKubernetes, false},
		"not one that was released":   {"1", "example.com/pin", false},
	} {
		live := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{UID: c.uid}, Spec: corev1.NamespaceSpec{Finalizers: []corev1.FinalizerName{c.finalizer}}}
		if got := owners.AwaitsEmptying(live, &owners.Object{UID: "1"}); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
