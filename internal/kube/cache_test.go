package kube_test

import (
	"errors"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/swab-gc/swab/internal/kube"
)

func newCache(s *server) *kube.Cache[string] {
	return kube.NewCache("pods", s.source(), func(p *corev1.Pod) string { return p.Name + p.Spec.NodeName })
}

func expectCache(t *testing.T, c *kube.Cache[string], wantErr error, want ...string) {
	t.Helper()
	if got := slices.Sorted(slices.Values(c.All())); !slices.Equal(got, want) || !errors.Is(c.Err(), wantErr) {
		t.Errorf("got %q and %v, want %q and %v", got, c.Err(), want, wantErr)
	}
}

func TestCacheFollowsTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, changes := &server{names: []string{"a", "b"}}, 0
		c := newCache(s)
		c.Changed = func() { changes++ }
		expectCache(t, c, kube.ErrNotListed)
		go c.Run(t.Context())
		s.after(0, func() {
			changes = 0
			bound := pod("a", "11")
			bound.Spec.NodeName = "@node"
			s.stream.Modify(bound)
			s.stream.Modify(pod("b", "12")) // Its value stays the same.
			s.stream.Delete(pod("b", "13"))
		})
		expectCache(t, c, nil, "a@node")
		if value, found := c.Get("shop", "a"); !found || value != "a@node" || changes != 2 {
			t.Errorf("got %q and %t, after %d changes", value, found, changes)
		}

		// A list that fails half way replaces nothing.
		s.after(time.Second, func() {
			s.names, s.listErr, s.failAt = []string{"c", "d"}, errDown, 1
			s.stream.Error(&errExpired.ErrStatus)
		})
		expectCache(t, c, errDown, "a@node")
		s.after(time.Minute, func() { s.listErr = nil })
		expectCache(t, c, nil, "c", "d")
		if c.Lists() != 2 {
			t.Errorf("it counts %d lists", c.Lists())
		}
	})
}

func TestCacheWithoutAWatch(t *testing.T) {
	for name, failure := range map[string]error{
		"forbidden": apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no")), "throttled": errThrottled, "refused": syscall.ECONNREFUSED,
	} {
		t.Run(name+" is out of date", func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &server{names: []string{"a"}, watchErr: failure}
				c := newCache(s)
				go c.Run(t.Context())
				s.after(time.Minute, func() {})
				expectCache(t, c, failure, "a")
			})
		})
		t.Run(name+" polls, and is out of date only if a list fails", func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &server{names: []string{"a"}, watchErr: failure}
				c := newCache(s)
				c.Poll = time.Second
				go c.Run(t.Context())
				s.after(time.Minute, func() {})
				s.after(c.Poll*5/4, func() { s.names = []string{"b"} })
				expectCache(t, c, nil, "b")
				s.after(c.Poll*5/4, func() { s.listErr = failure })
				expectCache(t, c, failure, "b")
			})
		})
	}
}
