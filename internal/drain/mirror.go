package drain

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/swab-gc/swab/internal/kube/backoff"
)

// relistPause is also the pace of a drain that may list but not watch.
const relistPause = 2 * time.Second

// mirror follows a source. Unlike an informer it starts from a consistent list, whose error
// it returns, and it says when it has gone blind.
type mirror[T metav1.Object] struct {
	source  source[T]
	changed chan<- struct{}

	mu      sync.Mutex
	objects map[types.UID]T
	blind   error
}

// background is where mirrors run and what they wake.
type background struct {
	sync.WaitGroup
	changed chan struct{}
}

func follow[T metav1.Object](ctx context.Context, b *background, s source[T]) (*mirror[T], error) {
	m := &mirror[T]{source: s, changed: b.changed}
	version, err := m.relist(ctx)
	if err != nil {
		return nil, err
	}
	b.Go(func() {
		for err := error(nil); ; version, err = m.relist(ctx) {
			delay := relistPause
			// The server drops a watch that falls behind a burst, which is just when a drain needs it.
			if err == nil && m.watch(ctx, version) {
				delay = shortestRetry
			}
			if !backoff.Sleep(ctx, delay) {
				return
			}
		}
	})
	return m, nil
}

func (m *mirror[T]) relist(ctx context.Context) (string, error) {
	objects, version, err := m.source.list(ctx)
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	m.update(func() {
		if m.blind = err; err != nil {
			return
		}
		m.objects = make(map[types.UID]T, len(objects))
		for _, object := range objects {
			m.objects[object.GetUID()] = object
		}
	})
	return version, err
}

// watch returns when the stream ends, for whatever reason: a new list mends them all.
func (m *mirror[T]) watch(ctx context.Context, version string) (delivered bool) {
	options := m.source.options
	options.ResourceVersion = version
	stream, err := m.source.watch(ctx, options)
	if err != nil {
		return false
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		object, ok := event.Object.(T)
		if !ok {
			break
		}
		delivered = true
		m.update(func() {
			if event.Type == watch.Deleted {
				delete(m.objects, object.GetUID())
			} else {
				m.objects[object.GetUID()] = object
			}
		})
	}
	return delivered
}

func (m *mirror[T]) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// read gives what was last seen, and why that may be out of date. A nil mirror is empty.
func (m *mirror[T]) read() ([]T, error) {
	if m == nil {
		return nil, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.objects)), m.blind
}
