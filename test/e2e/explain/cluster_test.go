//go:build linux

package explain

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

const withFinalizer = "metadata: {finalizers: [example.com/cleanup]}"

type object = *unstructured.Unstructured

// cluster is the lab as one subtest sees it, with a namespace of the subtest's name.
type cluster struct {
	*fixture.Node
	t       *testing.T
	dynamic dynamic.Interface
	ns      string
	// manager is the field manager of what it creates.
	manager string
}

func (c cluster) run(name string, test func(cluster)) {
	c.t.Run(name, func(t *testing.T) {
		c.t, c.Node, c.ns, c.manager = t, c.For(t), name, name+"-operator"
		c.create("v1 Namespace", name, "")
		test(c)
	})
}

func (c cluster) client(o object) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
	return c.dynamic.Resource(resource).Namespace(o.GetNamespace())
}

var clusterScoped = regexp.MustCompile(`Namespace|Cluster|Definition|APIService|Webhook|Node|Volume$`)

// create waits out a CRD or a service account that is not there yet.
func (c cluster) create(kind, name, body string, owners ...object) (created object) {
	c.t.Helper()
	o := &unstructured.Unstructured{}
	c.Must(yaml.Unmarshal([]byte("{"+body+"}"), &o.Object))
	o.Object["apiVersion"], o.Object["kind"], _ = strings.Cut(kind, " ")
	if o.SetName(name); !clusterScoped.MatchString(kind) {
		o.SetNamespace(c.ns)
	}
	for _, owner := range owners {
		o.SetOwnerReferences(append(o.GetOwnerReferences(), metav1.OwnerReference{
			APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID(), BlockOwnerDeletion: new(true),
		}))
	}
	labtest.Eventually(c.t, name+" to be created", func() (err error) {
		created, err = c.client(o).Create(c.t.Context(), o, metav1.CreateOptions{FieldManager: c.manager})
		return err
	})
	return created
}

func (c cluster) define(kind string) object {
	plural := strings.ToLower(kind) + "s"
	return c.create("apiextensions.k8s.io/v1 CustomResourceDefinition", plural+".example.com", fmt.Sprintf(`spec: {group: example.com, scope: Namespaced,
		names: {kind: %s, plural: %s}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}`, kind, plural))
}

func podSpec(node, more string) string {
	return fmt.Sprintf("spec: {nodeName: %s, automountServiceAccountToken: false, terminationGracePeriodSeconds: 1, containers: [{name: main, image: %q}], %s}", node, lab.Image, more)
}

func (c cluster) deployment(name string, replicas int) object {
	return c.create("apps/v1 Deployment", name, fmt.Sprintf("spec: {replicas: %d, selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[2]s}}, %s}}", replicas, name, podSpec("node2", "")))
}

func (c cluster) delete(o object, policy metav1.DeletionPropagation) {
	c.Must(c.client(o).Delete(c.t.Context(), o.GetName(), metav1.DeleteOptions{PropagationPolicy: &policy}))
}

func (c cluster) get(o object) object {
	live, err := c.client(o).Get(c.t.Context(), o.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	c.Must(err)
	return live
}

func (c cluster) awaitGone(o object) {
	c.t.Helper()
	// The built-in controllers back off from an object that was stuck.
	labtest.EventuallyWithin(c.t, labtest.LongTimeout, o.GetName()+" to go", func() error {
		if c.get(o) != nil {
			return errors.New("it is still there")
		}
		return nil
	})
}

func (c cluster) exec(name string, args ...string) fixture.Outcome {
	return fixture.Exec(c.t, c.Lab.Command(c.t.Context(), name, args...))
}

func (c cluster) succeed(name string, args ...string) {
	c.t.Helper()
	if outcome := c.exec(name, args...); outcome.Code != 0 {
		c.t.Fatalf("%s %v: %+v", name, args, outcome)
	}
}

func (c cluster) kubectl(args ...string) { c.succeed("kubectl", append(args, "-n="+c.ns)...) }

func (c cluster) swab(line string) fixture.Outcome { return c.exec(c.Binary, strings.Fields(line)...) }

func (c cluster) document(line string, into any) {
	c.Must(json.Unmarshal([]byte(c.swab(line+" -o json").Stdout), into))
}

var (
	uids = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	ages = regexp.MustCompile(`\b[0-9ms]+ ago|\d+ objects\.`)
)

// expect waits until a command prints just this, but for UIDs and ages, and gives the commands in it.
func (c cluster) expect(line string, code int, want string) (commands []string) {
	c.t.Helper()
	var got fixture.Outcome
	logged := ""
	// The answer may depend on the built-in collector, which looks for new types every 30 s.
	labtest.EventuallyWithin(c.t, labtest.LongTimeout, "swab "+line, func() error {
		got = c.swab(line)
		text := "\n" + ages.ReplaceAllString(uids.ReplaceAllString(got.Stdout, "UID"), "…")
		if text == want+"\n" && got.Code == code {
			return nil
		}
		if text != logged {
			logged = text
			c.t.Logf("not yet: swab %s: exit %d: %s%s", line, got.Code, got.Stderr, text)
		}
		return fmt.Errorf("exit %d, want %d: %s%s", got.Code, code, got.Stderr, cmp.Diff(want+"\n", text))
	})
	for text := range strings.Lines(got.Stdout) {
		if command, is := strings.CutPrefix(text, "    "); is {
			commands = append(commands, command)
		}
	}
	return commands
}

func (c cluster) runStep(command string) { c.succeed("sh", "-ec", command) }

func lastResort(target, namespace string) string {
	return `

Last resort: Remove the finalizer.
    kubectl patch ` + target + ` --type=json -p '[{"op":"test","path":"/metadata/uid","value":"UID"},{"op":"test","path":"/metadata/finalizers/0","value":"example.com/cleanup"},{"op":"remove","path":"/metadata/finalizers/0"}]' -n ` + namespace + `
  Risk: its clean-up never runs, so what it guards, perhaps outside the cluster, is left behind.`
}

func uninstalled(manager string) string {
	return `
  → last written by ` + manager + `; no workload has a name like that, so its controller was probably uninstalled, or runs outside the cluster [ControllerMissing]

Next: Install or start the controller that handles example.com/cleanup.
  Risk: it acts on all its objects, not only this one.`
}

// awaitNamespaceGone allows for the namespace controller's back-off.
func (c cluster) awaitNamespaceGone() {
	c.kubectl("wait", "namespace/"+c.ns, "--for=delete", "--timeout="+labtest.LongTimeout.String())
}
