package gc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/kube/backoff"
)

// conflictsAtOnce is how often a busy object is read again before it goes to the back of the queue.
const conflictsAtOnce = 3

// A job is one attempt at an object, by one worker.
type job struct {
	uid        types.UID
	began      time.Time
	retry      bool
	freeWorker func()
}

// errDeferred means that something else will queue the object again.
var errDeferred = errors.New("deferred")

func (c *Collector) dispatch(ctx context.Context) {
	workers := make(chan struct{}, c.options.Workers)
	for {
		workers <- struct{}{}
		uid, stopped := c.objects.Get()
		if stopped || ctx.Err() != nil {
			return
		}
		j := job{uid: uid, began: time.Now(), retry: c.objects.NumRequeues(uid) > 0, freeWorker: sync.OnceFunc(func() { <-workers })}
		c.running.Go(func() {
			defer j.freeWorker()
			defer c.objects.Done(uid)
			c.work(ctx, j)
		})
	}
}

func (c *Collector) work(ctx context.Context, j job) {
	c.mu.Lock()
	o := c.judge.Graph.Get(j.uid)
	_, written := c.written[j.uid]
	c.mu.Unlock()
	if o == nil || written {
		c.objects.Forget(j.uid)
		return
	}
	verdict, err := c.handle(ctx, j, o)
	switch {
	case err == nil:
		c.objects.Forget(j.uid)
	case errors.Is(err, errDeferred) || ctx.Err() != nil:
	default:
		if c.objects.NumRequeues(j.uid) >= owners.QuietRetries {
			c.reportFailure(ctx, o, verdict, err)
		}
		if seconds, asked := apierrors.SuggestsClientDelay(err); asked {
			c.breaker.run(kindOf(o), o.UID, j, func() { backoff.Sleep(ctx, min(time.Duration(seconds)*time.Second, kube.RequestTimeout)) })
		}
		c.objects.AddRateLimited(j.uid)
	}
}

// handle takes the next step for an object. The graph's copy is used as it is, with no read before the
// write: the preconditions make the server refuse a step that was judged on an old copy.
func (c *Collector) handle(ctx context.Context, j job, cached *owners.Object) (owners.Verdict, error) {
	for o, conflicts := cached, 0; ; conflicts++ {
		verdict, err := c.decide(ctx, j, o)
		if err != nil {
			return verdict, err
		}
		switch verdict.Step {
		case owners.Keep, owners.Wait:
			c.clearHold(o, verdict)
			c.reportBrokenDependentWatch(ctx, o, verdict)
			return verdict, nil
		case owners.Hold:
			return verdict, c.holdDependent(ctx, o, verdict)
		case owners.Release:
			if !c.isVerified(o, verdict.Finalizer) {
				return verdict, errDeferred
			}
		}
		var live *owners.Object
		if !c.breaker.run(kindOf(o), o.UID, j, func() { live, err = c.actOrReread(ctx, o, verdict) }) {
			return verdict, errDeferred
		}
		if live == nil {
			c.afterWrite(cached, err)
			return verdict, err
		}
		if o = live; conflicts == conflictsAtOnce {
			return verdict, errors.New("it keeps changing")
		}
	}
}

// actOrReread returns the live object if the server says that o is out of date.
func (c *Collector) actOrReread(ctx context.Context, o *owners.Object, verdict owners.Verdict) (*owners.Object, error) {
	if verdict.Reason == owners.OwnerWaiting {
		if err := c.confirmWaiting(ctx, verdict); err != nil {
			return nil, err
		}
	}
	if err := c.act(ctx, o, verdict); !apierrors.IsConflict(err) {
		return nil, err
	}
	meta, err := c.api.reader.Get(ctx, o.Type, o.Namespace, o.Name)
	if meta == nil || meta.UID != o.UID {
		return nil, err
	}
	return owners.ObjectOf(o.Type, meta), nil
}

func (c *Collector) afterWrite(cached *owners.Object, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		if cached.Orphaning() {
			delete(c.verified, cached.UID) // By the next try, the proof is old.
		}
		return
	}
	delete(c.held, cached.UID)
	if c.judge.Graph.Get(cached.UID) == cached {
		c.written[cached.UID] = cached.ResourceVersion
	}
}

func kindOf(o *owners.Object) schema.GroupKind {
	return schema.GroupKind{Group: o.Type.Group, Kind: o.Type.Kind}
}

// shortReadTTL is how long a read may be shared if it can lead to a deletion and yet may change.
const shortReadTTL = time.Second

// decide judges an object, making the live reads that the judge asks for.
func (c *Collector) decide(ctx context.Context, j job, o *owners.Object) (owners.Verdict, error) {
	for {
		verdict, held := c.verdict(o, j.began)
		if verdict.Step != owners.Look {
			return verdict, nil
		}
		for _, link := range verdict.Links {
			if link.State != owners.Unread {
				continue
			}
			// Siblings share one read.
			find := func() (any, error) { return link.Address, c.find(ctx, link.Address, held) }
			var err error
			if !c.breaker.run(link.Address.Kind.GroupKind(), link.Address.UID, j, func() { _, err, _ = c.lookups.Do(fmt.Sprintf("%q", link.Address), find) }) {
				return verdict, errDeferred
			}
			if err != nil {
				return verdict, err
			}
		}
	}
}

func (c *Collector) verdict(o *owners.Object, since time.Time) (verdict owners.Verdict, held bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if verdict = c.judge.Verdict(o); c.dropReads(verdict, since.After) {
		verdict = c.judge.Verdict(o)
	}
	_, held = c.held[o.UID]
	return verdict, held
}

// dropReads drops the expired reads that a verdict rests on, and reports whether there were any. It needs the lock.
func (c *Collector) dropReads(verdict owners.Verdict, expired func(time.Time) bool) (dropped bool) {
	for _, link := range verdict.Links {
		if read, found := c.judge.Reads[link.Address]; found && expired(read.Expires) {
			delete(c.judge.Reads, link.Address)
			dropped = true
		}
	}
	return dropped
}

// find reads an owner live and tells the judge. Its error is for a failure that is not the owner's.
func (c *Collector) find(ctx context.Context, a owners.Address, reported bool) error {
	// An API that is missing from the catalog may only be young.
	if c.catalog().Serving(a.Kind) == nil && (!reported || c.options.CollectUnservedReferences) {
		if err := c.refresh(ctx, true); err != nil {
			return err
		}
		if err := c.awaitWatches(ctx); err != nil {
			return err
		}
	}
	catalog := c.catalog()
	served := catalog.Serving(a.Kind)
	if served != nil && served.Namespaced == (a.Namespace == "") {
		return nil // The address was made without knowing the type's scope.
	}
	read := c.api.reader.Find(ctx, catalog, a)
	if served == nil && read == (owners.Read{}) && c.options.CollectUnservedReferences {
		// The owner may live under another kind, and only a complete graph shows that it does not.
		if unseen := cmp.Or(catalog.FailedAPI(c.ignored), c.brokenType(func(*owners.Type) bool { return true })); unseen != nil {
			read.Err = unseen
		}
	}
	c.remember(a, served, read)
	return ctx.Err()
}

func (c *Collector) remember(a owners.Address, served *owners.Type, read owners.Read) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if read.Expires = time.Now().Add(resyncPeriod); read.Owner == nil || read.Owner.Terminating() {
		read.Expires = time.Now().Add(shortReadTTL)
	}
	switch {
	case served != nil && read.Owner == nil && read.Err == nil:
		c.judge.Graph.Absent(a)
	case served == c.judge.Catalog.Serving(a.Kind): // Otherwise the API has changed since the read.
		c.judge.Reads[a] = read
	}
}

// confirmWaiting reads live the owners whose foreground deletion makes a dependent garbage. Such a deletion can be
// turned into an orphaning one, and no precondition on the dependent would show that a watch has missed it.
func (c *Collector) confirmWaiting(ctx context.Context, verdict owners.Verdict) error {
	for _, link := range verdict.Links {
		if link.State != owners.Waiting || link.Live {
			continue
		}
		// Siblings share one read.
		if _, err, _ := c.lookups.Do(string(link.Owner.UID), func() (any, error) { return link.Owner, c.stillWaiting(ctx, link.Owner) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *Collector) stillWaiting(ctx context.Context, owner *owners.Object) error {
	began := time.Now()
	c.mu.Lock()
	recent := began.Sub(c.confirmed[owner.UID]) < shortReadTTL
	c.mu.Unlock()
	if recent {
		return nil
	}
	meta, err := c.api.reader.Get(ctx, owner.Type, owner.Namespace, owner.Name)
	if err != nil {
		return fmt.Errorf("confirm that %s is in foreground deletion: %w", owner, err)
	}
	if meta != nil && meta.UID == owner.UID && !owners.ObjectOf(owner.Type, meta).Waiting() {
		return fmt.Errorf("%s is no longer in foreground deletion, and the watch of its type has not delivered that", owner)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.judge.Graph.Get(owner.UID) != nil {
		c.confirmed[owner.UID] = began
	}
	return nil
}
