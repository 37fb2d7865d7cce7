package fix

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube/backoff"
	"github.com/swab-gc/swab/internal/report"
)

// Writer is what fix needs of an API server beyond a view. Its methods are called concurrently.
type Writer interface {
	// Manifests visits the JSON of at least those of the named objects that exist.
	Manifests(ctx context.Context, t *owners.Type, namespace string, names []string, visit func(json.RawMessage)) error
	// Write fails unless the object still has the UID and the resourceVersion that the change was made for.
	Write(ctx context.Context, change *why.Change) error
	Record(ctx context.Context, about *owners.Object, message string) error
}

// Fixer clears what keeps one object from going.
type Fixer struct {
	Root *owners.Object
	// View gives a view that has read nothing yet.
	View      func(context.Context) (*view.View, error)
	Writer    Writer
	Consents  Consents
	BackupDir string
	// Timeout is how long a step gets to have its effect.
	Timeout time.Duration
	// Ask shows a question and gives the answer. With nil, each step that needs no further consent is taken.
	Ask      func(ctx context.Context, question []string) string
	Progress func(line string)

	confirmed bool
	// shown has the changes that the user has seen in a question, and declined the consents that were not given there.
	shown    map[changeKey]bool
	declined map[why.Consent]bool
	// attempts reaches maxAttempts for a change that is done, or that has failed for good.
	attempts map[changeKey]int
	failed   []changeKey
	treated  map[culprit]bool
	// matched has the consents that some step has needed.
	matched map[why.Consent]bool
}

// A changeKey is the same for a change in each look. It goes by name, so that a run does not fight whatever creates an object again.
type changeKey struct {
	object  string
	verb    why.Verb
	consent why.Consent
}

func keyOf(c *why.Change) changeKey { return changeKey{view.NameFrom("", c.Object), c.Verb, c.Consent} }

// maxAttempts bounds the retries for an object that changes between each look and the write.
const maxAttempts = 5

// Result is what the last look showed, and what was done before it.
type Result struct {
	// View has what was unseen in the last look.
	View   *view.View
	Gone   bool
	Causes []*why.Cause
	// Taken has the steps that are done or have failed, and Left the others.
	Taken, Left []*Step

	root     *owners.Object
	consents Consents
}

// Absent is the result for an object that was gone before the first look.
func Absent(v *view.View, root *owners.Object) Result { return Result{View: v, Gone: true, root: root} }

// ExitCode is clean only if the object is gone, or is known not to be stuck.
func (r Result) ExitCode() int {
	switch {
	case r.Gone:
		return report.ExitClean
	case len(r.Left) > 0 || len(r.Taken) > 0 && r.root.Terminating():
		return report.ExitRemains
	}
	return report.Report{Findings: why.Findings(r.Causes), Unseen: r.View.Unseen()}.ExitCode()
}

// Look changes nothing.
func (f *Fixer) Look(ctx context.Context) (Result, error) {
	v, err := f.View(ctx)
	if err != nil {
		return Result{}, err
	}
	// Each view has types of its own, and would not find an object under those of another.
	root, err := v.Get(ctx, cmp.Or(v.Type(f.Root.Type.GroupResource()), f.Root.Type), f.Root.Namespace, f.Root.Name)
	r := Result{View: v, root: f.Root, consents: f.Consents}
	// A CRD that has gone takes the type of its instances with it.
	if err != nil && v.Type(f.Root.Type.GroupResource()) == nil && v.Catalog.FailedAPI(nil) == nil {
		err = nil
	}
	if r.Gone = err == nil && (root == nil || root.UID != f.Root.UID); r.Gone || err != nil {
		return r, err
	}
	r.root, r.Causes = root, why.Blockers(ctx, v, root)
	r.Left = Plan(r.Causes, f.Consents)
	f.noteMatches(r.Left)
	return r, ctx.Err()
}

func (f *Fixer) noteMatches(steps []*Step) {
	if f.matched == nil {
		f.matched = map[why.Consent]bool{}
	}
	for _, consent := range f.Consents {
		f.matched[consent] = f.matched[consent] || neededBy(steps, consent)
	}
}

// Unused gives the consents that no look has found a step for.
func (f *Fixer) Unused() Consents {
	return slices.DeleteFunc(slices.Clone(f.Consents), func(c why.Consent) bool { return f.matched[c] })
}

// Apply takes one step at a time, each on a new look, until the object is gone or no step is left. With an error, the result has only the steps taken.
func (f *Fixer) Apply(ctx context.Context) (r Result, err error) {
	f.shown, f.declined, f.attempts, f.treated = map[changeKey]bool{}, map[why.Consent]bool{}, map[changeKey]int{}, map[culprit]bool{}
	var taken []*Step
	defer func() { r.Taken = taken }()
	deadline, pause, waiting := time.Now().Add(f.Timeout), backoff.New(firstPause, lastPause), false
	for {
		if r, err = f.Look(ctx); err != nil || r.Gone {
			return r, err
		}
		r.Left = f.untried(r.Left)
		next := slices.IndexFunc(r.Left, func(s *Step) bool { return s.State == Ready && !s.later })
		switch {
		case next >= 0 && f.needsConfirmation(r.Left[next]):
			if !f.confirm(ctx, r) {
				return r, ctx.Err()
			}
		case next >= 0:
			outcomes, err := f.take(ctx, r.View, r.Left[next])
			if taken = append(taken, outcomes...); err != nil {
				return r, err
			}
			if len(outcomes) == 0 {
				backoff.Sleep(ctx, pause.Step())
			} else {
				deadline, pause, waiting = time.Now().Add(f.Timeout), backoff.New(firstPause, lastPause), false
			}
		case f.mayClearByItself(r) && time.Now().Before(deadline):
			if !waiting {
				f.Progress(fmt.Sprintf("Waiting up to %s for %s to go.", f.Timeout, view.Name(f.Root)))
			}
			waiting = true
			f.awaitGone(ctx, r.View, min(pause.Step(), time.Until(deadline)))
		case !f.askConsent(ctx, r):
			return r, ctx.Err()
		}
	}
}

// A look lists every type, so between looks only the object itself is read.
const firstPause, lastPause, pollInterval = 250 * time.Millisecond, 5 * time.Second, 250 * time.Millisecond

func (f *Fixer) awaitGone(ctx context.Context, v *view.View, limit time.Duration) {
	for end := time.Now().Add(limit); time.Now().Before(end) && backoff.Sleep(ctx, min(pollInterval, time.Until(end))); {
		if meta, err := v.Cluster.Get(ctx, f.Root.Type, f.Root.Namespace, f.Root.Name); meta == nil && err == nil {
			return
		}
	}
}

// untried leaves out the changes that are done, or have failed for good.
func (f *Fixer) untried(steps []*Step) (left []*Step) {
	for _, s := range steps {
		if rest := s.only(func(c *why.Change) bool { return f.attempts[keyOf(c)] < maxAttempts }); len(rest.changes) > 0 {
			left = append(left, rest)
		}
	}
	return left
}

func (s *Step) only(wanted func(*why.Change) bool) *Step {
	part := *s
	part.changes, part.Objects = nil, nil
	for i, change := range s.changes {
		if wanted(change) {
			part.changes, part.Objects = append(part.changes, change), append(part.Objects, s.Objects[i])
		}
	}
	return &part
}

// mayClearByItself is false as soon as one cause is known to need the user.
func (f *Fixer) mayClearByItself(r Result) bool {
	needsUser := slices.ContainsFunc(r.Left, func(s *Step) bool { return s.State == NeedsConsent && !f.treated[s.causes[0]] })
	stopping := slices.ContainsFunc(r.Causes, func(c *why.Cause) bool { return c.Reason == why.GracePeriod })
	starting := slices.ContainsFunc(r.Left, func(s *Step) bool { return s.changes[0].Starting })
	unfinished := r.root.Terminating() || slices.ContainsFunc(r.Causes, func(c *why.Cause) bool { return c.Remains() })
	return !needsUser && (stopping || starting || len(f.treated) > 0 && unfinished)
}

// needsConfirmation is true again only for a step with a risk that the user has neither seen nor named.
func (f *Fixer) needsConfirmation(s *Step) bool {
	unseen := slices.ContainsFunc(s.changes, func(c *why.Change) bool { return !f.shown[keyOf(c)] })
	return f.Ask != nil && (!f.confirmed || unseen && s.Consent == "" && s.changes[0].Verb != why.Touch)
}

func (f *Fixer) confirm(ctx context.Context, r Result) bool {
	question := slices.Concat([]string{view.NameFrom("", f.Root) + " is still there:"}, causeLines(r.Causes), []string{""}, planLines(r.Left),
		[]string{"", "Take the steps that need no further consent? [y/N]"})
	f.confirmed = slices.Contains([]string{"y", "Y", "yes", "Yes", "YES"}, f.Ask(ctx, question))
	for _, s := range r.Left {
		for _, change := range s.changes {
			f.shown[keyOf(change)] = true
		}
	}
	return f.confirmed
}

// askConsent reports whether it has asked.
func (f *Fixer) askConsent(ctx context.Context, r Result) bool {
	i := slices.IndexFunc(r.Left, func(s *Step) bool { return s.State == NeedsConsent && !f.declined[s.consent()] })
	if f.Ask == nil || i < 0 {
		return false
	}
	consent := r.Left[i].consent()
	steps := slices.DeleteFunc(slices.Clone(r.Left), func(s *Step) bool { return s.consent() != consent })
	causes := slices.DeleteFunc(slices.Clone(r.Causes), func(c *why.Cause) bool { return !slices.Contains(r.Left[i].causes, culprit{c.Kind, c.Name}) })
	question := slices.Concat([]string{view.NameFrom("", f.Root) + " is still there:"}, causeLines(causes), []string{""}, planLines(steps),
		[]string{"", "Type " + consent.Name + " to allow this, or press Enter to leave it:"})
	if f.Ask(ctx, question) == consent.Name {
		f.Consents, f.confirmed = append(f.Consents, consent), true
	} else {
		f.declined[consent] = true
	}
	return true
}

// noteDone lets objects be touched again, and what has failed be tried again, since the step may have cleared the way.
func (f *Fixer) noteDone(s *Step) {
	for _, at := range s.causes {
		f.treated[at] = true
	}
	if s.changes[0].Verb != why.Touch {
		maps.DeleteFunc(f.attempts, func(key changeKey, _ int) bool { return key.verb == why.Touch })
		for _, key := range f.failed {
			delete(f.attempts, key)
		}
		f.failed = nil
	}
}
