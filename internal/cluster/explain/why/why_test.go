package why_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/test/fakecluster"
)

type (
	objects = []fakecluster.Object
	failing = map[string]error
)

var object = fakecluster.New

const cleanup = "example.com/cleanup"

// A testCase asks about the first of its objects.
type testCase struct {
	name     string
	objects  objects
	justGone objects
	errors   failing
	apiDown  bool
	want     string
}

func (c testCase) view() *view.View {
	cluster := fakecluster.Cluster{Objects: c.objects, JustGone: c.justGone, Errors: c.errors}
	if c.apiDown {
		cluster.FailedAPIs = map[schema.GroupVersion]error{{Group: "down.example.com", Version: "v1"}: errors.New("timeout")}
	}
	return cluster.View()
}

func run(t *testing.T, cases []testCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			v, o := c.view(), slices.Concat(c.justGone, c.objects)[0].InGraph()
			if len(c.justGone) > 0 {
				v.Graph.Put(o)
			} else if _, err := v.Get(t.Context(), o.Type, o.Namespace, o.Name); err != nil {
				t.Fatal(err)
			}
			check(t, v, why.Explain(t.Context(), v, o), c.want)
		})
	}
}

// check compares all that a person is told: each cause's verdict, subject, chain, message and steps, and what was unseen.
func check(t *testing.T, v *view.View, causes []*why.Cause, want string) {
	t.Helper()
	lines := []string{""}
	for _, cause := range causes {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s: %s %s %s", cause.Verdict, cause.Kind, cause.Name, cause.Pod)))
		lines = append(lines, slices.DeleteFunc(why.Lines([]*why.Cause{cause}), func(line string) bool { return line == "" })...)
	}
	for _, unseen := range v.Unseen() {
		lines = append(lines, "unseen: "+unseen.Source)
	}
	got := strings.Join(lines, "\n")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestLinesFitOnAScreen(t *testing.T) {
	long := why.NewCause("node", "n1", report.Stuck, why.NodeGone, "the end")
	for i := range 12 {
		long.Chain = append(long.Chain, why.Hop{Object: fmt.Sprint("configmap/", i), Namespace: "shop", Says: "waits"})
	}
	short := why.NewCause("node", "n2", report.Stuck, why.NodeGone, "short")
	got := "\n" + strings.Join(why.Lines([]*why.Cause{long, short, short, short, short, short, short}), "\n")
	if diff := cmp.Diff(`
Cause 1 of 7:
configmap/0 in shop waits
  → configmap/1 waits
  → configmap/2 waits
  → configmap/3 waits
  → (4 more, which -o json lists)
  → configmap/8 waits
  → configmap/9 waits
  → configmap/10 waits
  → configmap/11 waits
  → the end [NodeGone]

Cause 2 of 7:
short [NodeGone]

Cause 3 of 7:
short [NodeGone]

Cause 4 of 7:
short [NodeGone]

Cause 5 of 7:
short [NodeGone]

-o json lists 2 more causes.`, got); diff != "" {
		t.Error(diff)
	}
}

func TestJSONOfACause(t *testing.T) {
	pod := object("Pod", "shop/web").DeletedAt(fakecluster.Now.Add(time.Minute), 60).With("spec: {nodeName: n1}")
	const finding = `{"kind":"pod","name":"shop/web","verdict":"keep","reason":"GracePeriod","message":`
	for _, c := range []testCase{
		{name: "has an empty chain and empty steps, and does not leave them out", want: `[` + finding + `"it has just gone","steps":[],"chain":[]}]`},
		{
			name: "has each hop", objects: objects{pod, object("Node", "n1")},
			want: `[` + finding + `"its grace period has not ended","steps":[],"chain":[{"object":"pod/web","namespace":"shop",` +
				`"says":"is being deleted, and waits for the kubelet of n1 to confirm that it has stopped"}]}]`,
		},
	} {
		got, err := json.Marshal(why.Explain(t.Context(), c.view(), pod.InGraph()))
		if err != nil || string(got) != c.want {
			t.Errorf("%s: got %s, %v", c.name, got, err)
		}
	}
}

func TestItSaysWhenItFollowedOnlySomeDependents(t *testing.T) {
	owner := object("ConfigMap", "shop/owner")
	for count, want := range map[int]string{25: "waits for 25 dependents", 26: "waits for 26 dependents; swab has followed only 25 of them, so there may be more causes"} {
		v := testCase{objects: append(fakecluster.Many(count, object("Secret", "shop/key").OwnedBy(owner)), owner.Deleted("foregroundDeletion"))}.view()
		o, err := v.Get(t.Context(), owner.Type, "shop", "owner")
		if err != nil {
			t.Fatal(err)
		}
		if says := why.Explain(t.Context(), v, o)[0].Chain[0].Says; !strings.HasSuffix(says, want) {
			t.Errorf("got %q, want %q at the end", says, want)
		}
	}
}
