package kube_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/swab-gc/swab/internal/kube"
)

// server is a resource with one pod on each page of its list. The tests that use it run on synctest's clock.
type server struct {
	mu                sync.Mutex
	names             []string
	listErr, watchErr error
	// failAt is the page that listErr is for.
	failAt         int
	lists, watches []metav1.ListOptions
	stream         *watch.RaceFreeFakeWatcher
	// onWatch, if set, fills each new stream.
	onWatch func(*watch.RaceFreeFakeWatcher)
}

func pod(name, version string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, ResourceVersion: version}}
}

func (s *server) List(_ context.Context, options metav1.ListOptions) (*corev1.PodList, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lists = append(s.lists, options)
	page := len(options.Continue)
	if s.listErr != nil && page == s.failAt {
		return nil, s.listErr
	}
	list := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "10"}, Items: []corev1.Pod{*pod(s.names[page], "1")}}
	if page+1 < len(s.names) {
		list.Continue = options.Continue + "+"
	}
	return list, nil
}

func (s *server) Watch(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watches = append(s.watches, options)
	if s.watchErr != nil {
		return nil, s.watchErr
	}
	if s.stream = watch.NewRaceFreeFake(); s.onWatch != nil {
		s.onWatch(s.stream)
	}
	return s.stream, nil
}

func (s *server) source() kube.Source[*corev1.Pod] {
	source := kube.SourceOf[*corev1.Pod](s)
	source.LabelSelector, source.FieldSelector = "app=web", "spec.nodeName=a"
	return source
}

// after makes a change, and lets some time pass.
func (s *server) after(length time.Duration, change func()) {
	synctest.Wait()
	s.mu.Lock()
	change()
	s.mu.Unlock()
	time.Sleep(length)
	synctest.Wait()
}

var (
	errDown      = apierrors.NewServiceUnavailable("down")
	errExpired   = apierrors.NewResourceExpired("expired")
	errThrottled = apierrors.NewTooManyRequests("throttled", 1)
)

func TestEachReadsEveryPageOfAConsistentList(t *testing.T) {
	s := &server{names: []string{"a", "b"}}
	var names []string
	version, err := s.source().Each(t.Context(), func(p *corev1.Pod) { names = append(names, p.Name) })
	if err != nil || version != "10" || !slices.Equal(names, s.names) {
		t.Errorf("got %v at version %q, and %v", names, version, err)
	}
	first := metav1.ListOptions{LabelSelector: "app=web", FieldSelector: "spec.nodeName=a", Limit: kube.PageSize}
	second := first
	second.Continue = "+"
	if diff := cmp.Diff([]metav1.ListOptions{first, second}, s.lists); diff != "" {
		t.Error(diff)
	}
}

func TestAllDoesNotGiveAPartOfAList(t *testing.T) {
	for _, failure := range []error{errDown, errExpired} {
		s := &server{names: []string{"a", "b"}, listErr: failure, failAt: 1}
		if pods, err := s.source().All(t.Context()); pods != nil || !errors.Is(err, failure) {
			t.Errorf("%v: got %v and %v", failure, pods, err)
		}
	}
}

func TestEachSaysWhoseTimeRanOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hangs := kube.Source[*corev1.Pod]{ListPage: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}}
		began := time.Now()
		if _, err := hangs.All(t.Context()); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != kube.RequestTimeout {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errDown)
		defer cancel()
		if _, err := hangs.All(ctx); !errors.Is(err, errDown) {
			t.Errorf("got %v, want the context's cause", err)
		}
	})
}

// calls is a Handler that writes down what it is told.
type calls []string

func (c *calls) add(words ...any) { *c = append(*c, strings.TrimSpace(fmt.Sprintln(words...))) }

func (c *calls) Replace(list func(func(*corev1.Pod)) error) error {
	return list(func(p *corev1.Pod) { c.add("list", p.Name) })
}
func (c *calls) Update(p *corev1.Pod) { c.add("update", p.Name) }
func (c *calls) Delete(p *corev1.Pod) { c.add("delete", p.Name) }
func (c *calls) ListFailed(err error) { c.add("list failed:", err) }
func (c *calls) Watching(err error)   { c.add("watching:", err) }

func TestWatch(t *testing.T) {
	const started = "watching: <nil>"
	for name, test := range map[string]struct {
		change func(*server)
		want   calls
		// version is where the last watch began.
		version string
	}{
		"passes on changes, and no bookmark": {func(s *server) {
			s.stream.Add(pod("b", "11"))
			s.stream.Action(watch.Bookmark, pod("", "12"))
			s.stream.Modify(pod("b", "13"))
			s.stream.Delete(pod("a", "14"))
		}, calls{"update b", "update b", "delete a"}, "10"},
		"goes on from the last version with no list": {func(s *server) {
			s.stream.Action(watch.Bookmark, pod("", "12"))
			s.stream.Stop()
		}, calls{started}, "12"},
		"takes one expired version as routine": {func(s *server) { s.stream.Error(&errExpired.ErrStatus) }, calls{"list a", started}, "10"},
		"reports an error in the stream":       {func(s *server) { s.stream.Error(&errDown.ErrStatus) }, calls{"watching: down", "list a", started}, "10"},
		"reports a 429 in the stream":          {func(s *server) { s.stream.Error(&errThrottled.ErrStatus) }, calls{"watching: throttled", "list a", started}, "10"},
		"does not skip an object of the wrong type": {
			func(s *server) { s.stream.Add(&corev1.Node{}) },
			calls{"watching: the watch sent a *v1.Node in place of a *v1.Pod", "list a", started}, "10",
		},
		"reports a watch that always ends at once": {func(s *server) {
			s.onWatch = (*watch.RaceFreeFakeWatcher).Stop
			s.stream.Stop()
		}, calls{"list a", started, "watching: the server keeps ending the watch"}, "10"},
		"reports a list that fails, and does not watch": {func(s *server) {
			s.listErr = errDown
			s.stream.Error(&errExpired.ErrStatus)
		}, calls{"list failed: down"}, "10"},
		"does not list again while the server refuses connections": {func(s *server) {
			s.watchErr = syscall.ECONNREFUSED
			s.stream.Modify(pod("a", "11"))
			s.stream.Stop()
		}, calls{"update a", "watching: " + syscall.ECONNREFUSED.Error(), "watching: " + syscall.ECONNREFUSED.Error()}, "11"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &server{names: []string{"a"}}
				var got calls
				go s.source().Watch(t.Context(), time.Minute, &got)
				// Time enough for the first retry, and not for the second.
				s.after(250*time.Millisecond, func() { test.change(s) })
				if diff := cmp.Diff(append(calls{"list a", started}, test.want...), got); diff != "" {
					t.Error(diff)
				}
				last := s.watches[len(s.watches)-1]
				if last.ResourceVersion != test.version || last.LabelSelector != "app=web" || last.FieldSelector != "spec.nodeName=a" || last.SendInitialEvents != nil {
					t.Errorf("the last watch had %+v", last)
				}
			})
		})
	}
}

func TestWatchEndsAStreamThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{names: []string{"a"}}
		var got calls
		go s.source().Watch(t.Context(), time.Minute, &got)
		synctest.Wait()
		hung := s.stream
		s.after(time.Duration(*s.watches[0].TimeoutSeconds)*time.Second+kube.RequestTimeout+time.Second, func() {})
		if want := (calls{"watching: the watch has outlived its time", "list a", "watching: <nil>"}); !hung.IsStopped() || !slices.Equal(got[2:], want) {
			t.Errorf("stopped is %t, and the calls are %q", hung.IsStopped(), got)
		}
	})
}

func TestWatchBacksOffUpToItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{listErr: errDown}
		go s.source().Watch(t.Context(), 10*time.Second, new(calls))
		s.after(time.Minute, func() {})
		s.after(100*time.Second, func() { s.lists = nil })
		if n := len(s.lists); n < 8 || n > 10 {
			t.Errorf("%d lists in 100 s", n)
		}
	})
}

func TestWatchDoesNotSpinOnAStreamThatEndsAfterEachEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{names: []string{"a"}, onWatch: func(stream *watch.RaceFreeFakeWatcher) {
			stream.Modify(pod("a", "11"))
			stream.Stop()
		}}
		go s.source().Watch(t.Context(), 10*time.Second, new(calls))
		s.after(time.Minute, func() {})
		if len(s.watches) > 15 || len(s.lists) != 1 {
			t.Errorf("%d watches and %d lists in a minute", len(s.watches), len(s.lists))
		}
	})
}
