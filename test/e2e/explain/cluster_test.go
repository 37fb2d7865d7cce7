//go:build linux

package explain

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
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
	t         *testing.T
	dynamic   dynamic.Interface
	ns        string
	namespace object
	// manager is the field manager of what it creates.
	manager string
	// byFix says that mend runs swab fix.
	byFix bool
}

func (c cluster) run(name string, test func(cluster)) {
	c.t.Run(name, func(t *testing.T) {
		c.t, c.Node, c.ns, c.manager = t, c.For(t), name, name+"-operator"
		c.namespace = c.create("v1 Namespace", name, "")
		test(c)
	})
}

func (c cluster) client(o object) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
	return c.dynamic.Resource(resource).Namespace(o.GetNamespace())
}

var clusterScoped = regexp.MustCompile(`Namespace|Cluster|Definition|APIService|Webhook|Node|Volume$|Attachment|Admission`)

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
	ages = regexp.MustCompile(`\b[0-9ms]+ ago|\d+ objects\.\n$|\d{4}-[0-9T:-]+Z`)
	// The table tests have the words of the ending, and mend runs its command.
	ending = regexp.MustCompile(`\nStuck since .*\n|\nswab can take these steps.*\n.*\n`)
)

// expect waits until a command prints just this, but for UIDs and ages, and gives the commands in it.
func (c cluster) expect(line string, code int, want string) (commands []string) {
	c.t.Helper()
	var got fixture.Outcome
	logged := ""
	// The answer may depend on the built-in collector, which looks for new types every 30 s.
	labtest.EventuallyWithin(c.t, labtest.LongTimeout, "swab "+line, func() error {
		got = c.swab(line)
		text := "\n" + strings.TrimSuffix(ages.ReplaceAllString(uids.ReplaceAllString(ending.ReplaceAllString(got.Stdout, ""), "UID"), "…"), "\n")
		if text == want && got.Code == code {
			return nil
		}
		if text != logged {
			logged = text
			c.t.Logf("not yet: swab %s: exit %d: %s%s", line, got.Code, got.Stderr, text)
		}
		return fmt.Errorf("exit %d, want %d: %s%s", got.Code, code, got.Stderr, cmp.Diff(want, text))
	})
	return commandsIn(got.Stdout)
}

// await waits until a command prints this among other things, and gives the commands that it has printed.
func (c cluster) await(line string, code int, part string) []string {
	c.t.Helper()
	var got fixture.Outcome
	labtest.EventuallyWithin(c.t, labtest.LongTimeout, fmt.Sprintf("swab %s to say %q", line, part), func() error {
		if got = c.swab(line); got.Code != code || !strings.Contains(got.Stdout+got.Stderr, part) {
			return fmt.Errorf("%+v", got)
		}
		return nil
	})
	return commandsIn(got.Stdout)
}

func commandsIn(output string) (commands []string) {
	for text := range strings.Lines(output) {
		if command, is := strings.CutPrefix(text, "    "); is {
			commands = append(commands, strings.TrimSpace(command))
		}
	}
	return commands
}

// shell prepares a pasted command, in a directory of its own.
func (c cluster) shell(line string) *fixture.Run {
	run := fixture.NewRun(c.t, c.Lab.Command(c.t.Context(), "bash", "-eo", "pipefail", "-c", line))
	run.Command.Dir = c.t.TempDir()
	return run
}

func (c cluster) exits(code int, run *fixture.Run) *fixture.Run {
	c.t.Helper()
	if got := run.Wait(); got != code {
		c.t.Fatalf("%v: exit %d, want %d", run.Command.Args, got, code)
	}
	return run
}

func (c cluster) runStep(command string) string {
	c.t.Helper()
	return c.exits(0, c.shell(command).Start()).Stdout.String()
}

func (c cluster) field(target, path string) string {
	return c.runStep("kubectl get " + target + " -n " + c.ns + " -o 'jsonpath={" + path + "}'")
}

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
	c.awaitGone(c.namespace)
}

func (c cluster) file(content string) string {
	path := filepath.Join(c.t.TempDir(), "file.yaml")
	c.Must(os.WriteFile(path, []byte(content), 0o600))
	return path
}
