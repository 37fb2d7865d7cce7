package fix_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/internal/cluster/explain/fix"
	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/test/fakecluster"
)

// server answers a write by removing the object, unless the test says otherwise.
type server struct {
	mu             sync.Mutex
	objects        objects
	writes, events []string
	progress       []string
	// effect gives what replaces a changed object.
	effect func(*why.Change) (objects, error)
}

func (s *server) Manifests(_ context.Context, t *owners.Type, _ string, _ []string, visit func(json.RawMessage)) error {
	for _, o := range s.objects {
		if o.Type == t {
			visit(o.JSON())
		}
	}
	return nil
}

func (s *server) Write(_ context.Context, change *why.Change) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes = append(s.writes, string(change.Verb)+" "+change.Object.Name)
	var replacement objects
	if s.effect != nil {
		replacement, err = s.effect(change)
	}
	if err == nil {
		s.objects = append(slices.DeleteFunc(slices.Clone(s.objects), func(o fakecluster.Object) bool { return o.Meta.UID == change.Object.UID }), replacement...)
	}
	return err
}

func (s *server) Record(_ context.Context, about *owners.Object, message string) error {
	s.events = append(s.events, about.Name+": "+message)
	return nil
}

// fixer fixes the first object.
func (s *server) fixer(t *testing.T, flags string) *fix.Fixer {
	root := s.objects[0].InGraph()
	root.Type = new(*root.Type) // It comes from an earlier discovery.
	return &fix.Fixer{
		Root: root, Writer: s, Consents: consents(flags), BackupDir: filepath.Join(t.TempDir(), "backup"), Timeout: time.Minute,
		View:     func(context.Context) (*view.View, error) { return fakecluster.Cluster{Objects: s.objects}.View(), nil },
		Progress: func(line string) { s.progress = append(s.progress, line) },
	}
}

// apply runs on a clock that skips the waits.
func (s *server) apply(t *testing.T, f *fix.Fixer, code int, writes ...string) (r fix.Result) {
	t.Helper()
	var err error
	synctest.Test(t, func(t *testing.T) { r, err = f.Apply(t.Context()) })
	if err != nil {
		t.Fatal(err)
	}
	if r.ExitCode() != code || writes != nil && !slices.Equal(s.writes, strings.FieldsFunc(writes[0], func(r rune) bool { return r == ',' })) {
		t.Errorf("exit %d after %q:\n%s", r.ExitCode(), s.writes, strings.Join(r.Lines(), "\n"))
	}
	return r
}

const allowed = "remove-finalizer=" + cleanup

func TestALookChangesNothing(t *testing.T) {
	s := &server{objects: objects{widget, webhook}}
	f := s.fixer(t, allowed+" detach=typo")
	r, err := f.Look(t.Context())
	if diff := cmp.Diff(`
widget.example.com/a in shop is still there:
  validatingwebhookconfiguration policy: the webhook check.example.com must allow each update of widgets.example.com, and its service/policy in ops does not exist [WebhookDown]
  finalizer example.com/cleanup: last written by shop-operator; no workload has a name like that, so its controller was probably uninstalled, or runs outside the cluster [ControllerMissing]

Steps, safest first:
1. Remove the webhook: validatingwebhookconfiguration.admissionregistration.k8s.io/policy
   Risk: nothing that it checks or sets is checked or set until it is put back, and it may be a security policy.
   This needs your consent: --delete-webhook=check.example.com
2. Remove the finalizer: widget.example.com/a in shop
   Risk: its clean-up never runs, so what it guards, perhaps outside the cluster, is left behind.
   You have allowed this with --remove-finalizer=example.com/cleanup

Nothing was changed. If you accept the risks, this takes the steps:
    swab fix widget.example.com/a --apply --delete-webhook=check.example.com --remove-finalizer=example.com/cleanup -n shop`, "\n"+strings.Join(r.Lines(), "\n")); diff != "" {
		t.Error(diff)
	}
	if _, statErr := os.Stat(f.BackupDir); err != nil || statErr == nil || r.ExitCode() != 3 || len(s.writes) > 0 || !slices.Equal(f.Unused(), consents("detach=typo")) {
		t.Errorf("got %v, exit %d, the writes %v and the unused %v", err, r.ExitCode(), s.writes, f.Unused())
	}
}

func TestWhatIsNotStuckIsLeftAlone(t *testing.T) {
	s := &server{objects: objects{object("Widget", "shop/a").Finalizers(cleanup)}}
	if lines := s.apply(t, s.fixer(t, allowed), 0, "").Lines(); !strings.Contains(lines[0], "nothing to fix") {
		t.Error(lines)
	}
}

func TestYesAloneGivesNoConsent(t *testing.T) {
	s := &server{objects: objects{namespace, widget, webhook, claim, volume, pod}}
	s.apply(t, s.fixer(t, ""), 3, "")
}

func TestItStopsOnceTheObjectIsGone(t *testing.T) {
	s := &server{objects: objects{widget, webhook}}
	s.effect = func(*why.Change) (objects, error) {
		s.objects = objects{widget.UID("a namesake")}
		return nil, nil
	}
	s.apply(t, s.fixer(t, allowed+" delete-webhook=policy"), 0, "patch policy")
}

func TestThePodStaysUnlessItsVolumeIsRetained(t *testing.T) {
	for name, c := range map[string]struct {
		after  objects
		err    error
		writes string
	}{
		"retained":  {after: objects{volume.With("spec: {persistentVolumeReclaimPolicy: Retain}")}, writes: "patch disk,delete db"},
		"forbidden": {err: fakecluster.ErrForbidden, writes: "patch disk"},
		"set back":  {after: objects{volume}, writes: "patch disk"},
	} {
		t.Run(name, func(t *testing.T) {
			s := &server{objects: objects{claim, volume, pod}, effect: func(change *why.Change) (objects, error) {
				if change.Verb == why.Delete {
					return nil, nil
				}
				return c.after, c.err
			}}
			s.apply(t, s.fixer(t, "delete-pod=shop/db"), 3, c.writes)
		})
	}
}

func TestAConflictIsJudgedAgainAFewTimes(t *testing.T) {
	s := &server{objects: objects{widget}, effect: func(*why.Change) (objects, error) {
		return nil, apierrors.NewConflict(schema.GroupResource{}, "a", errors.New("changed"))
	}}
	if r := s.apply(t, s.fixer(t, allowed), 3, strings.Repeat("patch a,", 5)); len(r.Taken) != 1 || r.Taken[0].State != fix.Failed || len(s.events) > 0 {
		t.Errorf("got %v and the Events %v", r.Lines(), s.events)
	}
}

func TestItDoesNotFightWhatCreatesAnObjectAgain(t *testing.T) {
	s := &server{objects: objects{widget, webhook}}
	s.effect = func(change *why.Change) (objects, error) { return objects{webhook.UID(change.Object.UID + "+")}, nil }
	s.apply(t, s.fixer(t, "delete-webhook=policy"), 3, "patch policy")
}

func TestAFailedStepIsTriedAgainOnceAnotherHasClearedTheWay(t *testing.T) {
	s := &server{objects: objects{widget, webhook}}
	s.effect = func(change *why.Change) (objects, error) {
		if change.Object.Name == "a" && len(s.objects) == 2 {
			return nil, fakecluster.ErrForbidden
		}
		return nil, nil
	}
	f, answers := s.fixer(t, allowed), []string{"y", "check.example.com"}
	f.Ask = func(context.Context, []string) (answer string) {
		answer, answers = answers[0], answers[1:]
		return answer
	}
	s.apply(t, f, 0, "patch a,patch policy,patch a")
}

func TestItWaitsForAControllerThatAnEarlierRunHasStarted(t *testing.T) {
	s := &server{objects: objects{widget, starting}}
	if s.apply(t, s.fixer(t, allowed), 3, ""); len(s.progress) != 1 || !strings.HasPrefix(s.progress[0], "Waiting up to") {
		t.Error(s.progress)
	}
}

func TestNothingIsChangedThatCannotBeSaved(t *testing.T) {
	s := &server{objects: objects{widget}}
	f := s.fixer(t, allowed)
	if err := os.WriteFile(f.BackupDir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := f.Apply(t.Context()); !strings.Contains(fmt.Sprint(err), "could not be saved") || len(s.writes) > 0 {
		t.Errorf("got %v after %v", err, s.writes)
	}
}

func TestOfASecretOnlyTheMetadataIsSaved(t *testing.T) {
	s := &server{objects: objects{object("Secret", "shop/key").Deleted(cleanup).Annotation("copy", "hunter2").With("data: {password: hunter2}")}}
	r := s.apply(t, s.fixer(t, allowed), 0, "patch key")
	saved, err := os.ReadFile(r.Taken[0].Backup)
	if err != nil || !json.Valid(saved) || !strings.Contains(string(saved), `"kind":"Secret"`) || strings.Contains(string(saved), "hunter2") {
		t.Errorf("got %s, %v", saved, err)
	}
	if want := "key: swab fix secret/key --remove-finalizer=example.com/cleanup took this step: Remove the finalizer: secret/key in shop. Saved first in " + filepath.Base(r.Taken[0].Backup); !slices.Equal(s.events, []string{want}) {
		t.Error(s.events)
	}
}

func TestManyObjectsShowProgress(t *testing.T) {
	s := &server{objects: append(objects{namespace}, fakecluster.Many(600, widget)...)}
	s.apply(t, s.fixer(t, allowed), 0)
	if len(s.writes) != 601 || s.writes[600] != "touch shop" || len(s.events) != 3 || !slices.Contains(s.progress, "  500 of 600") {
		t.Errorf("%d writes, the Events %q and the progress %q", len(s.writes), s.events, s.progress)
	}
}

func TestAnswersAtThePrompt(t *testing.T) {
	stopped := operator.With("spec: {replicas: 0}")
	for _, c := range []struct {
		flags, answers, writes string
		objects                objects
		code                   int
	}{
		{answers: cleanup, objects: objects{widget}, writes: "patch a"},
		{answers: "y", objects: objects{widget}, code: 3},
		{flags: allowed, answers: "y", objects: objects{widget}, writes: "patch a"},
		{flags: allowed, answers: "n", objects: objects{widget}, code: 3},
		{flags: allowed + " delete-webhook=policy", answers: "y", objects: objects{widget, webhook}, writes: "patch policy,patch a"},
		{answers: "y no", objects: objects{widget, stopped}, writes: "start shop-operator", code: 3},
	} {
		s, answers := &server{objects: c.objects}, strings.Fields(c.answers)
		f := s.fixer(t, c.flags)
		f.Ask = func(_ context.Context, question []string) (answer string) {
			if len(answers) == 0 {
				t.Errorf("%+v: one question too many: %s", c, question)
				return ""
			}
			answer, answers = answers[0], answers[1:]
			return answer
		}
		if s.apply(t, f, c.code, c.writes); len(answers) > 0 {
			t.Errorf("%+v: a question was not asked", c)
		}
	}
}
