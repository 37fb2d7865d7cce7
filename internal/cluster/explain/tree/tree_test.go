package tree_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/explain/tree"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/test/fakecluster"
)

type objects = []fakecluster.Object

var (
	object = fakecluster.New

	root  = object("ConfigMap", "shop/root")
	other = object("ConfigMap", "shop/other")
	key   = object("Secret", "shop/key")
)

const (
	background = metav1.DeletePropagationBackground
	foreground = metav1.DeletePropagationForeground
	cleanup    = "example.com/cleanup"
)

// A testCase builds the tree of the first of its objects.
type testCase struct {
	name      string
	objects   objects
	forbidden string
	policy    metav1.DeletionPropagation
	want      string
}

func (c testCase) build(t testing.TB) *tree.Tree {
	t.Helper()
	v := fakecluster.Cluster{Objects: c.objects, Errors: map[string]error{c.forbidden: fakecluster.ErrForbidden}}.View()
	first := c.objects[0]
	o, err := v.Get(t.Context(), first.Type, first.Meta.Namespace, first.Meta.Name)
	if err != nil {
		t.Fatal(err)
	}
	return tree.Build(t.Context(), v, o, c.policy)
}

func check(t *testing.T, want string, lines []string) {
	t.Helper()
	if diff := cmp.Diff(want, "\n"+strings.Join(lines, "\n")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func run(t *testing.T, cases []testCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			built := c.build(t)
			lines := built.Lines()
			for _, f := range built.Findings {
				lines = append(lines, fmt.Sprintf("%s: %s [%s]", f.Verdict, f.Name, f.Reason))
			}
			check(t, c.want, lines)
		})
	}
}

// chain makes objects that each own the next.
func chain(length int) objects {
	all := fakecluster.Many(length, object("ConfigMap", "shop/link"))
	for i := 1; i < length; i++ {
		all[i] = all[i].OwnedBy(all[i-1])
	}
	return all
}

func TestDrawing(t *testing.T) {
	node, upwards := object("Node", "n1"), chain(13)
	slices.Reverse(upwards)
	run(t, []testCase{
		{name: "has owners above and dependents below", objects: objects{
			root.OwnedBy(node, object("Widget", "shop/gone")), node, other.OwnedBy(root).Deleted(cleanup), key.OwnedBy(other), object("Pod", "shop/web").OwnedBy(root),
			object("Secret", "shop/unrelated"),
		}, want: `
┌── widget/gone (dangling)
┌── node/n1
configmap/root in shop (2 owners)
├── configmap/other (terminating; finalizers: example.com/cleanup)
│   └── secret/key
└── pod/web`},
		{name: "ends in a ring", objects: objects{root.OwnedBy(other), other.OwnedBy(root)}, want: `
    ┌── configmap/root (again)
┌── configmap/other
configmap/root in shop
└── configmap/other`},
		{name: "does not call an owner dangling that cannot be read", objects: objects{root.OwnedBy(key)}, forbidden: "secrets", want: `
┌── secret/key (unknown)
configmap/root in shop`},
		{name: "counts the rest of many alike", objects: append(objects{root}, fakecluster.Many(11, key.OwnedBy(root))...), want: `
configmap/root in shop
├── secret/key-00
├── secret/key-01
├── secret/key-02
├── secret/key-03
├── secret/key-04
├── secret/key-05
├── secret/key-06
├── secret/key-07
└── … 3 more of secret`},
		{name: "cuts a deep chain of dependents", objects: chain(13), want: `
configmap/link-00 in shop
└── configmap/link-01
    └── configmap/link-02
        └── configmap/link-03
            └── configmap/link-04
                └── configmap/link-05
                    └── configmap/link-06
                        └── configmap/link-07
                            └── configmap/link-08
                                └── configmap/link-09
                                    └── configmap/link-10
                                        └── … 2 more below`},
		{name: "cuts a deep chain of owners", objects: upwards, want: `
                                        ┌── … more owners, which -o json lists
                                    ┌── configmap/link-02
                                ┌── configmap/link-03
                            ┌── configmap/link-04
                        ┌── configmap/link-05
                    ┌── configmap/link-06
                ┌── configmap/link-07
            ┌── configmap/link-08
        ┌── configmap/link-09
    ┌── configmap/link-10
┌── configmap/link-11
configmap/link-12 in shop`},
	})
}

func TestPreview(t *testing.T) {
	claim := object("PersistentVolumeClaim", "shop/data").Finalizers(why.ClaimProtection).With("spec: {volumeName: disk}")
	volume := object("PersistentVolume", "disk").With("spec: {persistentVolumeReclaimPolicy: Delete}")
	pod := object("Pod", "shop/db").With("spec: {nodeName: n1, volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}")
	held := objects{root, other.OwnedBy(root).Finalizers(cleanup), key.OwnedBy(other)}
	run(t, []testCase{
		{name: "deletes dependents", policy: background, objects: objects{root, other.OwnedBy(root), key.OwnedBy(other)}, want: `
configmap/root in shop: goes
└── configmap/other: goes
    └── secret/key: goes

Goes: 3. Blocks: 0. Waits for what blocks: 0. Survives: 0.`},
		{name: "does not delete orphans", policy: metav1.DeletePropagationOrphan, objects: objects{root, other.OwnedBy(root), key.OwnedBy(other)}, want: `
configmap/root in shop: goes
└── configmap/other: survives as an orphan
    └── secret/key: survives through configmap/other

Goes: 1. Blocks: 0. Waits for what blocks: 0. Survives: 2.`},
		{name: "does not delete what has another owner", policy: background, objects: objects{root, other, key.OwnedBy(root, other)}, want: `
configmap/root in shop: goes
└── secret/key (2 owners): survives through configmap/other

Goes: 1. Blocks: 0. Waits for what blocks: 0. Survives: 1.`},
		{name: "does not delete what may have another owner", policy: background, forbidden: "widgets.example.com",
			objects: objects{root, key.OwnedBy(root, object("Widget", "shop/w"))}, want: `
configmap/root in shop: goes
└── secret/key (2 owners): survives as owner example.com/v1 Widget "w" may exist, as widgets.example.com cannot be read: forbidden: no access

Goes: 1. Blocks: 0. Waits for what blocks: 0. Survives: 1.`},
		{name: "a finalizer holds up what is below it in the background", policy: background, objects: held, want: `
configmap/root in shop: goes
└── configmap/other (finalizers: example.com/cleanup): blocks until its controller removes example.com/cleanup
    └── secret/key: waits

Goes: 1. Blocks: 1. Waits for what blocks: 1. Survives: 0.
configmap shop/other will block until its controller removes example.com/cleanup.
stuck: shop/other [WillBlock]`},
		{name: "a finalizer holds up what is above it in the foreground", policy: foreground, objects: held, want: `
configmap/root in shop: waits
└── configmap/other (finalizers: example.com/cleanup): blocks until its controller removes example.com/cleanup
    └── secret/key: goes

Goes: 1. Blocks: 1. Waits for what blocks: 1. Survives: 0.
configmap shop/other will block until its controller removes example.com/cleanup.
stuck: shop/other [WillBlock]`},
		{name: "a ring goes in the foreground", policy: foreground, objects: objects{root.OwnedBy(other), other.OwnedBy(root)}, want: `
    ┌── configmap/root (again)
┌── configmap/other: goes
configmap/root in shop: goes
└── configmap/other: goes

Goes: 2. Blocks: 0. Waits for what blocks: 0. Survives: 0.`},
		{name: "a claim blocks while a pod that stays uses it", policy: background, objects: objects{claim, volume, pod}, want: `
persistentvolumeclaim/data in shop (finalizers: kubernetes.io/pvc-protection): blocks while it is used by pod/db

Goes: 0. Blocks: 1. Waits for what blocks: 0. Survives: 0.
persistentvolumeclaim shop/data will block while it is used by pod/db.
persistentvolumeclaim shop/data goes, and its volume disk has the reclaim policy Delete.
stuck: shop/data [WillBlock]
garbage: shop/data [ClaimGoes]`},
		{name: "a claim goes with the pod that uses it", policy: background, objects: objects{root, claim.OwnedBy(root), volume, pod.OwnedBy(root), object("Node", "n1")}, want: `
configmap/root in shop: goes
├── persistentvolumeclaim/data (finalizers: kubernetes.io/pvc-protection): goes
└── pod/db: goes

Goes: 3. Blocks: 0. Waits for what blocks: 0. Survives: 0.
persistentvolumeclaim shop/data goes, and its volume disk has the reclaim policy Delete.
garbage: shop/data [ClaimGoes]`},
		{name: "warns of data when the volume cannot be read", policy: background, forbidden: "persistentvolumes", objects: objects{claim}, want: `
persistentvolumeclaim/data in shop (finalizers: kubernetes.io/pvc-protection): goes

Goes: 1. Blocks: 0. Waits for what blocks: 0. Survives: 0.
persistentvolumeclaim shop/data goes, and its data may go with it.
garbage: shop/data [ClaimGoes]`},
		{name: "does not warn of data for a claim that is not bound", policy: background, objects: objects{claim.With("")}, want: `
persistentvolumeclaim/data in shop (finalizers: kubernetes.io/pvc-protection): goes

Goes: 1. Blocks: 0. Waits for what blocks: 0. Survives: 0.
persistentvolumeclaim shop/data goes.
garbage: shop/data [ClaimGoes]`},
		{name: "a namespace takes its contents, and nothing of another", policy: background,
			objects: objects{object("Namespace", "shop"), root, key.Finalizers(cleanup), object("Secret", "ops/elsewhere")}, want: `
namespace/shop: waits
├── configmap/root: goes
└── secret/key (finalizers: example.com/cleanup): blocks until its controller removes example.com/cleanup

Goes: 1. Blocks: 1. Waits for what blocks: 1. Survives: 0.
secret shop/key will block until its controller removes example.com/cleanup.
stuck: shop/key [WillBlock]`},
		{name: "a CRD takes its instances and their dependents", policy: background,
			objects: objects{object("CustomResourceDefinition", "widgets.example.com"), object("Widget", "shop/w"), key.OwnedBy(object("Widget", "shop/w"))}, want: `
customresourcedefinition.apiextensions.k8s.io/widgets.example.com: goes
└── widget.example.com/w in shop: goes
    └── secret/key: goes

Goes: 3. Blocks: 0. Waits for what blocks: 0. Survives: 0.`},
	})
}

func TestALargePreviewIsCut(t *testing.T) {
	all := objects{root}
	for _, parent := range fakecluster.Many(8, other.OwnedBy(root)) {
		for _, child := range fakecluster.Many(8, object("Secret", "shop/s-"+parent.Meta.Name).OwnedBy(parent)) {
			all = append(append(all, child), fakecluster.Many(3, object("Widget", "shop/w-"+child.Meta.Name).OwnedBy(child).Finalizers(cleanup))...)
		}
		all = append(all, parent)
	}
	lines := testCase{objects: all, policy: background}.build(t).Lines()
	check(t, `
… and more, which -o json lists

Goes: 73. Blocks: 192. Waits for what blocks: 0. Survives: 0.
widget.example.com shop/w-s-other-00-00-00 will block until its controller removes example.com/cleanup.
-o json lists 184 more.`, append(lines[199:203:203], lines[len(lines)-1]))
}

func TestDOTEscapesNames(t *testing.T) {
	odd := object("ConfigMap", "shop/a\"\\&\x1b").UID("uid-odd").OwnedBy(key)
	check(t, `
digraph owners {
  node [shape=box];
  "uid-shop" [label="namespace/shop"];
  "uid-odd" [label="configmap/a\"\\&amp;\\x1b in shop"];
  "uid-key" [label="secret/key", style=dashed];
  "uid-key" -> "uid-odd" [label="dangling"];
  "uid-shop" -> "uid-odd" [style=dotted];
}`, testCase{objects: objects{object("Namespace", "shop"), odd}}.build(t).DOT())
}

func TestJSONOfTheNodes(t *testing.T) {
	var lines []string
	for _, n := range (testCase{objects: objects{root.OwnedBy(other), other, key.OwnedBy(root).Finalizers(cleanup)}, policy: background}).build(t).Nodes {
		encoded, err := json.Marshal(n)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, string(encoded))
	}
	check(t, `
{"uid":"uid-root","kind":"configmap","namespace":"shop","name":"root","place":"root","owners":[{"uid":"uid-other","kind":"configmap","name":"other","state":"solid","blocks":true}],"fate":"goes"}
{"uid":"uid-key","kind":"secret","namespace":"shop","name":"key","place":"dependent","finalizers":["example.com/cleanup"],"owners":[{"uid":"uid-root","kind":"configmap","name":"root","state":"solid","blocks":true}],"fate":"blocks","note":"until its controller removes example.com/cleanup"}
{"uid":"uid-other","kind":"configmap","namespace":"shop","name":"other","place":"owner"}`, lines)
}

func TestObjectsThatAllOwnEachOtherFitTheLimit(t *testing.T) {
	all := fakecluster.Many(40, other)
	for i, o := range slices.Clone(all) {
		all[i] = o.OwnedBy(slices.Delete(slices.Clone(all), i, i+1)...)
	}
	lines := testCase{objects: all}.build(t).Lines()
	if root := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "configmap/other-00 ") }); len(lines) > 200 || root < 1 || root > len(lines)-9 ||
		lines[0] != "… and more owners, which -o json lists" {
		t.Errorf("there are %d lines, of which %d is the object's own, and the first is %q", len(lines), root, lines[0])
	}
}

// BenchmarkForegroundChain should take ten times as long for ten times the links.
func BenchmarkForegroundChain(b *testing.B) {
	for _, links := range []int{1_000, 10_000} {
		all := fakecluster.Many(links, other)
		for i := 1; i < links; i++ {
			all[i] = all[i].OwnedBy(all[i-1])
		}
		all[links-1] = all[links-1].Finalizers(cleanup)
		b.Run(fmt.Sprint(links), func(b *testing.B) {
			for b.Loop() {
				testCase{objects: all, policy: foreground}.build(b)
			}
		})
	}
}
