//go:build linux

package collect

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/swab-gc/swab/gc"
)

func routeNotFound(c cluster) {
	var repaired atomic.Bool
	plain, status := absentOwner(secrets), absentOwner(configMaps)
	c.startCollector(gc.Options{}, func(r *http.Request, pass http.RoundTripper) (*http.Response, error) {
		switch base := "/api/v1/namespaces/" + c.namespace; {
		case repaired.Load():
		case r.URL.Path == base+plain.path():
			return reply(http.StatusNotFound, "text/plain", []byte("404 page not found")), nil
		case r.URL.Path == base+status.path():
			return reply(http.StatusNotFound, "application/json", []byte(`{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "NotFound", "details": {}, "code": 404}`)), nil
		}
		return pass.RoundTrip(r)
	})
	first, second := c.create(configMaps, "first", plain.ref()), c.create(configMaps, "second", status.ref())
	crooked := absentOwner(secrets)
	crooked.name = "a/b"
	third := c.create(configMaps, "third", crooked.ref())
	for dependent, owner := range map[object]object{first: plain, second: status, third: crooked} {
		c.awaitEvent(dependent, "OwnerUnknown", owner.kind.Resource+" cannot be read")
		c.awaitOwners(dependent, owner)
	}
	repaired.Store(true)
	c.awaitGone(first, second)
	c.delete(third, background)
}

func throttled(c cluster) {
	var refused atomic.Bool
	garbage := c.create(configMaps, "garbage", absentOwner(secrets).ref())
	running := c.startCollector(gc.Options{}, func(r *http.Request, pass http.RoundTripper) (*http.Response, error) {
		if r.Method != http.MethodDelete || r.URL.Path != "/api/v1/namespaces/"+garbage.path() || refused.Swap(true) {
			return pass.RoundTrip(r)
		}
		response := reply(http.StatusTooManyRequests, "text/plain", nil)
		response.Header.Set("Retry-After", "1")
		return response, nil
	})
	c.awaitGone(garbage)
	c.expectMethods(running, garbage, http.MethodDelete, http.MethodDelete)
	if running.did(garbage, "delete", "OwnersGone", "failed") {
		c.t.Error("it took the 429 for a failure, and so did not keep to the server's pause")
	}
}

func hungType(c cluster) {
	const workers = 2
	for i := range 20 * workers {
		c.create(secrets, fmt.Sprint("stuck", i), absentOwner(secrets).ref())
	}
	var hung atomic.Int32
	answer := make(chan struct{})
	c.startCollector(gc.Options{Workers: workers}, func(r *http.Request, pass http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/secrets/") {
			hung.Add(1)
			select {
			case <-answer:
			case <-r.Context().Done():
			}
		}
		return pass.RoundTrip(r)
	})
	c.eventually("every worker to hang", func() bool { return hung.Load() >= workers })
	// Were it to wait its turn, it would take ten minutes.
	c.catchUp(configMaps)
	close(answer)
	c.eventually("the Secrets to go", func() bool { return len(c.list(secrets)) == 0 })
}

func hungObject(c cluster) {
	hangs := c.create(secrets, "hangs", absentOwner(secrets).ref())
	slowOwner := absentOwner(secrets)
	slowOwner.name = "slow"
	for i := range 10 {
		c.create(secrets, fmt.Sprint("sibling", i), slowOwner.ref())
	}
	var hung, ended atomic.Int32
	c.startCollector(gc.Options{Workers: 1}, func(r *http.Request, pass http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, hangs.path()) || strings.HasSuffix(r.URL.Path, slowOwner.path()) {
			hung.Add(1)
			<-r.Context().Done()
			ended.Add(1)
		}
		return pass.RoundTrip(r)
	})
	c.eventually("a delete and an owner's read to hang", func() bool { return hung.Load() >= 2 })
	if c.catchUp(secrets); ended.Load() > 0 {
		c.t.Error("the other Secrets have waited for a request to time out")
	}
}

// Lists that all begin at once would fill the server's queue for this user, in which the leader's Lease is renewed too.
func fewListsAtOnce(c cluster) {
	var mutex sync.Mutex
	began, running, most := 0, 0, 0
	count := func(change int) {
		mutex.Lock()
		defer mutex.Unlock()
		began, running, most = began+max(change, 0), running+change, max(most, running+change)
	}
	c.startCollector(gc.Options{}, func(r *http.Request, pass http.RoundTripper) (*http.Response, error) {
		if r.URL.Query().Has("limit") {
			count(1)
			defer count(-1)
			time.Sleep(100 * time.Millisecond) // A slow server.
		}
		return pass.RoundTrip(r)
	})
	mutex.Lock()
	defer mutex.Unlock()
	// A list that takes seconds makes room for another, so a busy machine may reach 32. Discovery lists too.
	if began < 45 || most > 35 {
		c.t.Errorf("%d of %d lists ran at once", most, began)
	}
}

func limited(c cluster) {
	const qps, garbage = 50, 100
	owner := c.create(secrets, "owner")
	for i := range garbage {
		c.create(configMaps, fmt.Sprint("garbage", i), owner.ref())
	}
	c.startCollector(gc.Options{QPS: qps, Burst: 1})
	began := time.Now()
	c.delete(owner, background)
	c.eventually("the dependents to go", func() bool { return len(c.list(configMaps)) == 0 })
	if took, least := time.Since(began), (garbage-1)*time.Second/qps; took < least {
		c.t.Errorf("it took %v, and the limit allows no less than %v", took, least)
	}
}

// A deletion that falls between two lists is seen by nobody, and so must be confirmed.
func expiredWatch(c cluster) {
	gone, staying := c.create(secrets, "gone"), c.create(secrets, "staying")
	garbage, kept := c.create(configMaps, "garbage", gone.ref()), c.create(configMaps, "kept", staying.ref())
	var expired atomic.Bool
	expire := func(r *http.Request, pass http.RoundTripper) (*http.Response, error) {
		if isWatchOf(secrets, r) && !expired.Swap(true) {
			return reply(http.StatusGone, "text/plain", nil), nil
		}
		return pass.RoundTrip(r)
	}
	behind, resume := lag(secrets)
	running := c.startCollector(gc.Options{}, expire, behind)
	c.delete(gone, background)
	resume()
	c.awaitGone(garbage)
	c.expectMethods(running, gone, http.MethodGet)
	c.awaitOwners(kept, staying)
}

func revokedForeground(c cluster) {
	owner := c.pinned(c.create(secrets, "owner"))
	c.delete(owner, foreground)
	behind, catchUp := lag(secrets)
	c.startCollector(gc.Options{}, behind)
	c.delete(owner, orphan)
	dependent := c.create(configMaps, "dependent", owner.ref())
	c.awaitEvent(dependent, "CollectionFailed", "no longer in foreground deletion")
	catchUp()
	c.awaitOwners(dependent)
	c.unpin(owner)
	c.awaitGone(owner)
}

func forbiddenDefinitions(c cluster) {
	var allowed atomic.Bool
	c.startCollector(gc.Options{}, func(r *http.Request, pass http.RoundTripper) (*http.Response, error) {
		if !allowed.Load() && strings.HasSuffix(r.URL.Path, "/customresourcedefinitions") {
			return reply(http.StatusForbidden, "text/plain", nil), nil
		}
		return pass.RoundTrip(r)
	})
	owner := c.create(secrets, "owner")
	c.delete(owner, orphan)
	c.awaitEvent(owner, "OrphanHeld", "customresourcedefinitions.apiextensions.k8s.io cannot be read")
	c.expectPresent(owner)
	allowed.Store(true)
	c.awaitGone(owner)
}
