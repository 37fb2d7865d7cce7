package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/swab-gc/swab/internal/kube/backoff"
)

// Handler receives what a watch sees. Its methods are called one at a time, and the watch waits for each.
type Handler[T any] interface {
	// Replace must call list once and return its error. If that is nil, the objects that list did not visit are gone.
	Replace(list func(visit func(T)) error) error
	Update(T)
	Delete(T)
	// ListFailed means that what the handler has is out of date.
	ListFailed(error)
	// Watching is called with nil when a watch has started, and otherwise with the reason why none runs.
	Watching(error)
}

// steadyTime is how long a watch has to last for the next failure to be retried quickly.
const steadyTime = 20 * time.Second

var (
	errWatchEnds  = errors.New("the server keeps ending the watch")
	errWatchHangs = errors.New("the watch has outlived its time")
)

// Watch lists and watches until ctx ends, and waits at most maxDelay, plus jitter, after a failure.
//
// client-go's reflector does the watching, but not the listing: it would gather a whole list before it hands any of it
// over, which sets the peak of memory, and it would start from the server's cache, not from a consistent read.
func (s Source[T]) Watch(ctx context.Context, maxDelay time.Duration, h Handler[T]) {
	initial := backoff.New(100*time.Millisecond, maxDelay)
	initial.Jitter = 0.25
	for delays := initial; ; {
		var version string
		err := h.Replace(func(visit func(T)) (err error) {
			version, err = s.Each(ctx, visit)
			return err
		})
		report := h.ListFailed
		if began := time.Now(); err == nil {
			report, err = h.Watching, s.reflect(ctx, version, initial, h)
			// One early end is routine: the version has expired, or the server has restarted.
			if time.Since(began) > steadyTime {
				delays = initial
			} else if err == nil && delays != initial {
				err = errWatchEnds
			}
		}
		if err != nil && ctx.Err() == nil {
			report(err)
		}
		if !backoff.Sleep(ctx, delays.Step()) {
			return
		}
	}
}

// reflect watches from a version on, and returns when only a new list can help.
func (s Source[T]) reflect(ctx context.Context, version string, delays wait.Backoff, h Handler[T]) error {
	// The handler gets the errors, so the reflector need not log them.
	ctx, cancel := context.WithCancelCause(logr.NewContext(ctx, logr.Discard()))
	defer cancel(nil)
	// A stream that outlives the time that it asked for hangs, perhaps behind a proxy.
	hung := time.AfterFunc(RequestTimeout, func() { cancel(errWatchHangs) })
	defer hung.Stop()
	var opened time.Time
	pause, pauses := time.Duration(0), delays
	source := &cache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
			return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}, nil
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			// The reflector would reopen a stream that ends after each event as fast as it can.
			if time.Since(opened) > time.Second {
				pause, pauses = 0, delays
			} else {
				backoff.Sleep(ctx, pause)
				pause = pauses.Step()
			}
			options.LabelSelector, options.FieldSelector = s.LabelSelector, s.FieldSelector
			hung.Reset(time.Duration(*options.TimeoutSeconds)*time.Second + RequestTimeout)
			stream, err := s.StartWatch(ctx, options)
			if ctx.Err() == nil {
				h.Watching(err)
			}
			if err != nil {
				opened = time.Time{}
				return nil, err
			}
			opened = time.Now()
			return stopAtError(ctx, stream, cancel), nil
		},
	}
	to := &store[T]{handler: h, stop: cancel}
	options := cache.ReflectorOptions{Name: "swab", Backoff: &delays}
	err := cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(source, to), nil, to, options).ListAndWatchWithContext(ctx)
	return cmp.Or(context.Cause(ctx), err)
}

// stopAtError calls stop with the first error in a stream, unless that only says that the version has expired.
// The reflector would keep the error to itself, and after a 429 it would watch again and again as if all were well.
func stopAtError(ctx context.Context, stream watch.Interface, stop context.CancelCauseFunc) watch.Interface {
	events := make(chan watch.Event)
	release := context.AfterFunc(ctx, stream.Stop)
	go func() {
		defer close(events)
		defer stream.Stop()
		defer release()
		for event := range stream.ResultChan() {
			if event.Type == watch.Error {
				if err := apierrors.FromObject(event.Object); !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
					stop(err)
					return
				}
			}
			select {
			case events <- event:
			case <-ctx.Done():
				return
			}
		}
	}()
	return watch.NewProxyWatcher(events)
}

// store passes a reflector's events on to a handler.
type store[T any] struct {
	handler Handler[T]
	stop    context.CancelCauseFunc
}

func (s *store[T]) Add(object any) error      { return s.pass(object, s.handler.Update) }
func (s *store[T]) Update(object any) error   { return s.pass(object, s.handler.Update) }
func (s *store[T]) Delete(object any) error   { return s.pass(object, s.handler.Delete) }
func (*store[T]) Replace([]any, string) error { return nil }
func (*store[T]) Resync() error               { return nil }

// IsWatchListSemanticsUnSupported keeps the reflector from asking for the list again as a stream.
func (*store[T]) IsWatchListSemanticsUnSupported() bool { return true }

// pass ends the watch at an object of the wrong type. The reflector would skip it, and the change would be missed.
func (s *store[T]) pass(object any, to func(T)) error {
	if typed, ok := object.(T); ok {
		to(typed)
	} else {
		s.stop(fmt.Errorf("the watch sent a %T in place of a %T", object, typed))
	}
	return nil
}
