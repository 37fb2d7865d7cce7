package gc

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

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
		j := job{uid: uid, began: time.Now(), freeWorker: sync.OnceFunc(func() { <-workers })}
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
			c.breaker.run(kindOf(o), j, func() { backoff.Sleep(ctx, min(time.Duration(seconds)*time.Second, kube.RequestTimeout)) })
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
		if !c.breaker.run(kindOf(o), j, func() { live, err = c.actOrReread(ctx, o, verdict) }) {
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

// slowRequest is how long a request may keep a worker.
const slowRequest = 2 * time.Second

// breaker is a circuit breaker for each kind. It keeps one that hangs, as behind a dead webhook, from taking up every worker:
// an overdue request gives its worker back, and no other for that kind begins until it has ended.
type breaker struct {
	requeue func(types.UID)

	mu       sync.Mutex
	overdue  map[schema.GroupKind]int
	deferred map[schema.GroupKind]sets.Set[types.UID]
}

// run makes a request for a job. While one for the same kind is overdue it reports false, and requeues the job later.
func (b *breaker) run(kind schema.GroupKind, j job, request func()) bool {
	b.mu.Lock()
	deferred := b.deferred[kind]
	if deferred != nil {
		deferred.Insert(j.uid)
	}
	b.mu.Unlock()
	if deferred != nil {
		return false
	}
	counted := make(chan struct{})
	timer := time.AfterFunc(slowRequest, func() {
		b.addOverdue(kind, 1)
		j.freeWorker()
		close(counted)
	})
	request()
	if !timer.Stop() {
		<-counted
		b.addOverdue(kind, -1)
	}
	return true
}

func (b *breaker) addOverdue(kind schema.GroupKind, n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.overdue[kind] += n; b.overdue[kind] == 0 {
		for uid := range b.deferred[kind] {
			b.requeue(uid)
		}
		delete(b.deferred, kind)
	} else if b.deferred[kind] == nil {
		b.deferred[kind] = sets.New[types.UID]()
	}
}

func (b *breaker) deferredCount() (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, uids := range b.deferred {
		n += len(uids)
	}
	return n
}
