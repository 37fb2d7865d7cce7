//go:build linux

package collect

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

const (
	background = metav1.DeletePropagationBackground
	foreground = metav1.DeletePropagationForeground
	orphan     = metav1.DeletePropagationOrphan

	// pin is a finalizer that no controller removes.
	pin = "example.com/pin"
)

// cluster is a lab as one test sees it, with a namespace of its own. Its methods end the test on any error.
type cluster struct {
	*lab.Lab
	t         *testing.T
	dynamic   dynamic.Interface
	namespace string
}

func startCluster(t *testing.T, options lab.Options) cluster {
	t.Helper()
	t.Parallel()
	l := labtest.Start(t, options)
	return cluster{Lab: l, t: t, dynamic: dynamic.NewForConfigOrDie(l.Config)}.inNewNamespace()
}

func (c cluster) run(name string, test func(cluster)) {
	c.t.Run(name, func(t *testing.T) {
		c.t = t
		test(c.inNewNamespace())
	})
}

func (c cluster) inNewNamespace() cluster {
	c.namespace = c.create(namespaces, "test-"+rand.String(8)).name
	return c
}

func (c cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c cluster) eventually(what string, holds func() bool) {
	c.t.Helper()
	// After a refusal or an outage, the collector's retries and watches back off for half a minute or more.
	labtest.EventuallyWithin(c.t, labtest.LongTimeout, what, func() error {
		if !holds() {
			return fmt.Errorf("not so in namespace %s", c.namespace)
		}
		return nil
	})
}

type kind struct {
	schema.GroupVersionResource
	name      string
	clustered bool
}

func newKind(apiVersion, name string, clustered bool) kind {
	return kind{schema.FromAPIVersionAndKind(apiVersion, name).GroupVersion().WithResource(strings.ToLower(name) + "s"), name, clustered}
}

var (
	configMaps   = newKind("v1", "ConfigMap", false)
	secrets      = newKind("v1", "Secret", false)
	pods         = newKind("v1", "Pod", false)
	namespaces   = newKind("v1", "Namespace", true)
	clusterRoles = newKind("rbac.authorization.k8s.io/v1", "ClusterRole", true)
)

type object struct {
	kind            kind
	namespace, name string
	uid             types.UID
}

// ref blocks its owner's deletion, as a controller's reference does.
func (o object) ref() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: o.kind.GroupVersion().String(), Kind: o.kind.name, Name: o.name, UID: o.uid, BlockOwnerDeletion: new(true)}
}

// absentOwner is an owner that never was.
func absentOwner(k kind) object {
	return object{kind: k, name: "ghost", uid: types.UID(rand.String(12))}
}

func (c cluster) objects(k kind) dynamic.ResourceInterface {
	if k.clustered {
		return c.dynamic.Resource(k.GroupVersionResource)
	}
	return c.dynamic.Resource(k.GroupVersionResource).Namespace(c.namespace)
}

func (c cluster) clientOf(o object) dynamic.ResourceInterface {
	return c.dynamic.Resource(o.kind.GroupVersionResource).Namespace(o.namespace)
}

func (c cluster) create(k kind, name string, owners ...metav1.OwnerReference) object {
	c.t.Helper()
	return c.createFrom(k, name, "{}", owners...)
}

func (c cluster) createFrom(k kind, name, body string, owners ...metav1.OwnerReference) object {
	c.t.Helper()
	u := &unstructured.Unstructured{}
	c.must(yaml.Unmarshal([]byte(body), &u.Object))
	u.SetGroupVersionKind(k.GroupVersion().WithKind(k.name))
	u.SetName(name)
	u.SetOwnerReferences(owners)
	created, err := c.objects(k).Create(c.t.Context(), u, metav1.CreateOptions{})
	c.must(err)
	return object{k, created.GetNamespace(), name, created.GetUID()}
}

func (c cluster) patch(o object, patch string) {
	c.t.Helper()
	body, err := yaml.YAMLToJSON([]byte(patch))
	c.must(err)
	_, err = c.clientOf(o).Patch(c.t.Context(), o.name, types.MergePatchType, body, metav1.PatchOptions{})
	c.must(err)
}

func (c cluster) setOwners(o object, owners ...metav1.OwnerReference) {
	c.t.Helper()
	list, err := json.Marshal(owners)
	c.must(err)
	c.patch(o, fmt.Sprintf("metadata: {ownerReferences: %s}", list))
}

func (c cluster) pinned(o object) object {
	c.t.Helper()
	c.patch(o, "metadata: {finalizers: ["+pin+"]}")
	return o
}

func (c cluster) unpin(o object) { c.patch(o, "metadata: {finalizers: []}") }

func (c cluster) delete(o object, policy metav1.DeletionPropagation) {
	c.t.Helper()
	c.must(c.clientOf(o).Delete(c.t.Context(), o.name, metav1.DeleteOptions{PropagationPolicy: &policy}))
}

// get gives nil for an object that is gone.
func (c cluster) get(o object) *unstructured.Unstructured {
	c.t.Helper()
	live, err := c.clientOf(o).Get(c.t.Context(), o.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	c.must(err)
	return live
}

func (c cluster) list(k kind) []unstructured.Unstructured {
	c.t.Helper()
	list, err := c.objects(k).List(c.t.Context(), metav1.ListOptions{})
	c.must(err)
	return list.Items
}

func (c cluster) awaitGone(objects ...object) {
	c.t.Helper()
	for _, o := range objects {
		c.eventually(o.name+" to go", func() bool { return c.get(o) == nil })
	}
}

func (c cluster) awaitTerminating(o object) {
	c.t.Helper()
	c.eventually(o.name+" to be terminating", func() bool { return c.expectPresent(o).GetDeletionTimestamp() != nil })
}

func (c cluster) expectPresent(o object) *unstructured.Unstructured {
	c.t.Helper()
	live := c.get(o)
	if live == nil {
		c.t.Fatalf("%s is gone", o.name)
	}
	return live
}

// awaitOwners fails as soon as the object is deleted.
func (c cluster) awaitOwners(o object, want ...object) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("%s to have the owners %v", o.name, want), func() bool {
		live := c.expectPresent(o)
		if live.GetDeletionTimestamp() != nil {
			c.t.Fatalf("%s is being deleted", o.name)
		}
		return slices.EqualFunc(live.GetOwnerReferences(), want, func(ref metav1.OwnerReference, o object) bool { return ref.UID == o.uid })
	})
}

// catchUp returns once a collector has collected new garbage of each kind, and so has seen every earlier change to those kinds.
func (c cluster) catchUp(kinds ...kind) {
	c.t.Helper()
	for _, k := range kinds {
		c.awaitGone(c.create(k, "canary-"+rand.String(8), absentOwner(clusterRoles).ref()))
	}
}

func (c cluster) events(o object) []corev1.Event {
	events, err := c.Client.CoreV1().Events("").List(c.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(o.uid)})
	c.must(err)
	return events.Items
}

func (c cluster) awaitEvent(o object, reason string, parts ...string) {
	c.t.Helper()
	labtest.Eventually(c.t, fmt.Sprintf("the Event %s on %s, saying %q", reason, o.name, parts), func() error {
		var seen []string
		for _, event := range c.events(o) {
			if event.Reason == reason && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(event.Message, part) }) {
				return nil
			}
			seen = append(seen, event.Reason+": "+event.Message)
		}
		return fmt.Errorf("it has %q", seen)
	})
}
