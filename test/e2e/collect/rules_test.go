//go:build linux

package collect

import (
	"net/http"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/gc"
	"github.com/swab-gc/swab/test/lab"
)

// TestRules gives each case a collector of its own, on an API server with no controllers.
func TestRules(t *testing.T) {
	c := startCluster(t, lab.Options{NoControllers: true})
	c.run("a dependent costs one DELETE and no GET", oneRequest)
	c.run("an object just given a new owner is not deleted", reparented)
	c.run("an owner that the watch has not shown is not gone", youngOwner)
	c.run("an owner with the same name and a new UID is gone", restoredOwner)
	c.run("namespace rules", namespaceRules)
	c.run("only real cycles are broken", cycles)
	c.run("a missed transition is finished", missedTransition)
	c.run("a dry run writes nothing", dryRun)
	c.run("an ignored type is left alone, and still owns", ignoredType)
	c.run("a foreground deletion that was turned into an orphaning one takes no dependent", revokedForeground)
	c.run("an orphan deletion is held while CRDs cannot be listed", forbiddenDefinitions)
	c.run("a 404 for the route is not absence", routeNotFound)
	c.run("a 429 is waited out", throttled)
	c.run("a rate limit is kept to", limited)
	c.run("a deletion that no watch saw is confirmed by a read", expiredWatch)
	c.run("a type that hangs does not stop the others", hungType)
	c.run("an object that hangs does not stop its type", hungObject)
	c.run("lists a few types at a time", fewListsAtOnce)
}

func (c cluster) expectMethods(running *collector, o object, want ...string) {
	c.t.Helper()
	if got := running.methods(o.path()); !slices.Equal(got, want) {
		c.t.Errorf("the requests for %s were %v, want %v", o.name, got, want)
	}
}

func oneRequest(c cluster) {
	owner := c.create(secrets, "owner")
	child := c.create(configMaps, "child", owner.ref())
	grandchild := c.create(secrets, "grandchild", child.ref())
	running := c.startCollector(gc.Options{})
	c.delete(owner, background)
	c.awaitGone(child, grandchild)
	c.expectMethods(running, owner)
	c.expectMethods(running, grandchild, http.MethodDelete)
}

func reparented(c cluster) {
	old, adopter := c.create(secrets, "old"), c.create(secrets, "adopter")
	adopted, touched := c.create(configMaps, "adopted", old.ref()), c.create(configMaps, "touched", old.ref())
	replaced := c.create(configMaps, "replaced", old.ref())
	behind, _ := lag(configMaps)
	running := c.startCollector(gc.Options{}, behind)
	c.setOwners(adopted, adopter.ref())
	c.patch(touched, "data: {changed: value}")
	c.delete(replaced, background)
	c.create(configMaps, replaced.name)
	c.delete(old, background)

	c.awaitGone(touched)
	c.expectMethods(running, touched, http.MethodDelete, http.MethodGet, http.MethodDelete)
	for _, o := range []object{adopted, replaced} {
		c.eventually("a conflict and a live read", func() bool { return len(running.methods(o.path())) >= 2 })
	}
	c.catchUp(secrets)
	running.stop()
	c.awaitOwners(adopted, adopter)
	c.awaitOwners(replaced)
}

func youngOwner(c cluster) {
	behind, catchUp := lag(secrets)
	c.startCollector(gc.Options{}, behind)
	owner := c.create(secrets, "owner")
	dependent := c.create(configMaps, "dependent", owner.ref(), absentOwner(secrets).ref())
	c.awaitOwners(dependent, owner)
	c.delete(owner, background)
	catchUp()
	c.awaitGone(dependent)
}

func restoredOwner(c cluster) {
	old := c.create(secrets, "owner")
	dependent := c.create(configMaps, "dependent", old.ref())
	c.delete(old, background)
	restored := c.create(secrets, old.name)
	c.startCollector(gc.Options{})
	c.awaitGone(dependent)
	c.expectPresent(restored)
}

func namespaceRules(c cluster) {
	owner, global := c.create(secrets, "owner"), c.create(clusterRoles, c.namespace)
	c.startCollector(gc.Options{})
	near, ofGlobal := c.create(configMaps, "near", owner.ref()), c.create(configMaps, "of-global", global.ref())
	far := c.inNewNamespace().create(configMaps, "far", owner.ref())
	clustered := c.create(clusterRoles, c.namespace+"-dependent", owner.ref())

	c.awaitGone(far)
	c.awaitEvent(far, "OwnerRefInvalidNamespace", `"owner"`, far.namespace)
	c.awaitEvent(clustered, "OwnerRefInvalidNamespace", "cluster-scoped")
	c.awaitOwners(near, owner)
	c.awaitOwners(ofGlobal, global)

	c.delete(owner, foreground)
	c.delete(global, background)
	c.awaitGone(near, owner, ofGlobal)
	c.catchUp(secrets, clusterRoles)
	c.awaitOwners(clustered, owner)
}

func cycles(c cluster) {
	self := c.create(configMaps, "self")
	c.setOwners(self, self.ref())
	above := c.create(configMaps, "above")
	a := c.create(configMaps, "a")
	b := c.create(configMaps, "b", a.ref())
	c.setOwners(a, b.ref(), above.ref())
	below := c.pinned(c.create(configMaps, "below", b.ref()))
	for _, o := range []object{self, above, a, b} {
		c.delete(o, foreground)
	}
	running := c.startCollector(gc.Options{})

	c.awaitGone(self)
	c.awaitTerminating(below)
	c.catchUp(configMaps)
	for _, o := range []object{above, a, b} {
		c.expectPresent(o)
	}
	c.unpin(below)
	c.awaitGone(a, b, above)
	c.eventually("the owner above the ring to end in the usual way", func() bool { return running.did(above, "patch", "DependentsGone", "done") })
}

func missedTransition(c cluster) {
	waiting, orphaning := c.pinned(c.create(secrets, "waiting")), c.create(secrets, "orphaning")
	gone := c.create(configMaps, "gone", waiting.ref())
	kept := c.create(configMaps, "kept", orphaning.ref(), absentOwner(secrets).ref())
	c.delete(waiting, background)
	c.delete(waiting, foreground)
	c.delete(orphaning, orphan)
	c.startCollector(gc.Options{})
	c.awaitGone(gone, orphaning)
	c.awaitOwners(kept)
	c.eventually("only the other finalizer to be left", func() bool { return slices.Equal(c.expectPresent(waiting).GetFinalizers(), []string{pin}) })
}

func dryRun(c cluster) {
	owner, waiting := c.create(secrets, "owner"), c.create(secrets, "waiting")
	garbage, shared := c.create(configMaps, "garbage", absentOwner(secrets).ref()), c.create(configMaps, "shared", absentOwner(secrets).ref(), owner.ref())
	invalid := c.create(clusterRoles, c.namespace, owner.ref())
	c.delete(waiting, foreground)
	running := c.startCollector(gc.Options{DryRun: true})
	c.eventually("each step to be reported", func() bool {
		return running.did(garbage, "delete", "OwnersGone", "dry-run") && running.did(shared, "patch", "StaleReferences", "dry-run") &&
			running.did(waiting, "patch", "DependentsGone", "dry-run") && running.did(invalid, "hold", "OwnerRefInvalidNamespace", "dry-run")
	})
	running.stop()
	if methods := slices.Compact(running.methods("")); !slices.Equal(methods, []string{http.MethodGet}) {
		c.t.Errorf("it sent %v", methods)
	}
}

func ignoredType(c cluster) {
	owner := c.create(secrets, "owner")
	ignored := c.create(secrets, "ignored", absentOwner(configMaps).ref())
	owned, garbage := c.create(configMaps, "owned", owner.ref(), absentOwner(secrets).ref()), c.create(configMaps, "garbage", absentOwner(secrets).ref())
	running := c.startCollector(gc.Options{IgnoreResources: []schema.GroupResource{secrets.GroupResource()}})
	c.awaitGone(garbage)
	c.awaitOwners(owned, owner)
	c.expectPresent(ignored)
	if lists := running.methods("/secrets"); len(lists) > 0 {
		c.t.Errorf("it listed or watched Secrets %d times", len(lists))
	}
}
