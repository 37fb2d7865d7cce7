package fix

// This file takes one step: it saves the objects, changes them and leaves Events.

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

const (
	workers = 20
	// batchSize is how many objects are changed between two lines of progress.
	batchSize = 500
	// maxEvents is how many objects of a step get an Event each. For more there is one for each batch, which spares etcd.
	maxEvents = 25
)

var errChanged = errors.New("the object keeps changing")

// take gives what is done and what has failed for good. The rest has changed since the look, and is left to the next.
func (f *Fixer) take(ctx context.Context, v *view.View, s *Step) (outcomes []*Step, err error) {
	f.Progress(s.headline())
	saved, err := f.save(ctx, v, s)
	if err != nil {
		return nil, fmt.Errorf("the step was not taken, because its objects could not be saved: %w", err)
	}
	results := map[*why.Change]error{}
	for batch := range slices.Chunk(s.changes, batchSize) {
		errs := f.write(ctx, batch, saved)
		for i, change := range batch {
			results[change] = errs[i]
		}
		done := slices.DeleteFunc(slices.Clone(batch), func(c *why.Change) bool { return results[c] != nil })
		// What is done must be on record even if the user has just interrupted the command.
		f.record(context.WithoutCancel(ctx), s, done)
		if len(s.changes) > batchSize {
			f.Progress(fmt.Sprintf("  %d of %d", len(results), len(s.changes)))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return f.sortOut(s, results), ctx.Err()
}

func (f *Fixer) write(ctx context.Context, batch []*why.Change, saved map[version]bool) []error {
	errs := make([]error, len(batch))
	var group errgroup.Group
	group.SetLimit(workers)
	for i, change := range batch {
		if errs[i] = errChanged; saved[version{change.Object.UID, change.Object.ResourceVersion}] {
			group.Go(func() error { errs[i] = f.Writer.Write(ctx, change); return nil })
		}
	}
	_ = group.Wait()
	return errs
}

// retriable reports whether a write may succeed after a new look. A JSON patch whose test fails is answered as invalid.
func retriable(change *why.Change, err error) bool {
	return errors.Is(err, errChanged) || apierrors.IsConflict(err) || apierrors.IsInvalid(err) || object.Absent(err, change.Object.Name) ||
		apierrors.IsInternalError(err) || apierrors.IsTimeout(err) || apierrors.IsServiceUnavailable(err)
}

func (f *Fixer) sortOut(s *Step, results map[*why.Change]error) (outcomes []*Step) {
	for change, err := range results {
		if f.attempts[keyOf(change)]++; !retriable(change, err) {
			f.attempts[keyOf(change)] = maxAttempts
		}
	}
	ended := s.only(func(c *why.Change) bool { _, tried := results[c]; return tried && f.attempts[keyOf(c)] == maxAttempts })
	if done := ended.only(func(c *why.Change) bool { return results[c] == nil }); len(done.changes) > 0 {
		done.State, outcomes = Done, append(outcomes, done)
		f.noteDone(done)
	}
	if failed := ended.only(func(c *why.Change) bool { return results[c] != nil }); len(failed.changes) > 0 {
		failed.State, failed.Detail, failed.Backup = Failed, results[failed.changes[0]].Error(), ""
		outcomes = append(outcomes, failed)
		for _, change := range failed.changes {
			f.failed = append(f.failed, keyOf(change))
		}
	}
	return outcomes
}

func (f *Fixer) record(ctx context.Context, s *Step, done []*why.Change) {
	size := 1
	if len(s.changes) > maxEvents {
		size = batchSize
	}
	for changes := range slices.Chunk(done, size) {
		about, names := f.Root, []string{}
		if size == 1 {
			about = changes[0].Object
		}
		for _, change := range changes {
			names = append(names, view.NameFrom("", change.Object))
		}
		f.recordOne(ctx, about, strings.TrimSpace("swab fix "+view.Name(f.Root)+" "+s.Consent)+" took this step: "+s.Do+": "+report.Some(names)+". Saved first in "+filepath.Base(s.Backup))
	}
}

func (f *Fixer) recordOne(ctx context.Context, about *owners.Object, message string) {
	if err := f.Writer.Record(ctx, about, message); err != nil {
		f.Progress("The change was made, but its Event could not be written: " + err.Error())
	}
}
