//go:build linux

package collect

import (
	"fmt"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/gc"
	"github.com/swab-gc/swab/test/lab"
)

// TestChangingAPIs covers APIs that are young, retired, deleted or dead.
func TestChangingAPIs(t *testing.T) {
	c := startCluster(t, lab.Options{NoControllers: true})
	c.run("an orphan of a young CRD survives", youngDefinition())
	c.run("an orphan of a CRD that discovery lacks survives", youngDefinition(staleDiscovery()))
	c.run("an orphan deletion waits for a lagging watch", laggingOrphan)
	c.run("a version that is no longer served", unservedVersion)
	c.run("a deleted CRD", deletedDefinition)
	c.run("a dead APIService", deadAPIService)
	c.run("a dead conversion webhook", deadConversion)
}

func youngDefinition(faults ...fault) func(cluster) {
	return func(c cluster) {
		c.startCollector(gc.Options{}, faults...)
		owner := c.create(secrets, "owner")
		widgets, _ := c.define("Widget")
		dependent := c.create(widgets, "dependent", owner.ref())
		c.delete(owner, orphan)
		c.awaitGone(owner)
		c.catchUp(secrets, widgets)
		c.awaitOwners(dependent)
	}
}

func laggingOrphan(c cluster) {
	behind, catchUp := lag(configMaps)
	c.startCollector(gc.Options{}, behind)
	owner := c.create(secrets, "owner")
	dependent := c.create(configMaps, "dependent", owner.ref())
	c.delete(owner, orphan)
	c.awaitEvent(owner, "OrphanHeld", "configmaps "+c.namespace+"/dependent")
	c.expectPresent(owner)
	catchUp()
	c.awaitGone(owner)
	c.catchUp(secrets, configMaps)
	c.awaitOwners(dependent)
}

func unservedVersion(c cluster) {
	widgets, _ := c.define("Widget", "-v1beta1")
	retired := func(o object) object {
		o.kind = o.kind.at("v1beta1")
		return o
	}
	alive, later := retired(c.create(widgets, "alive")), retired(c.create(widgets, "later"))
	beforeRestore := retired(c.create(widgets, "restored"))
	beforeRestore.uid = "before-the-restore"
	renamed := c.create(secrets, "renamed")
	renamed.kind = newKind("retired.example.com/v1", "Vault", false)
	moved := c.create(secrets, "moved")
	moved.kind, moved.uid = newKind("retired.example.com/v1", "Secret", false), "before-the-move"

	kept := map[object]object{}
	for _, owner := range []object{alive, beforeRestore, renamed, moved} {
		kept[c.create(configMaps, "of-"+owner.name, owner.ref())] = owner
	}
	leaked := []object{
		c.create(configMaps, "of-gone", retired(absentOwner(widgets)).ref()),
		c.create(configMaps, "of-gone-group", absentOwner(renamed.kind).ref()),
		c.create(configMaps, "of-later", later.ref()),
	}

	reporting := c.startCollector(gc.Options{})
	later.kind = widgets
	c.delete(later, background)
	for _, o := range leaked {
		c.awaitEvent(o, "OwnerUnserved", "--collect-unserved-references")
	}
	reporting.stop()
	for _, o := range leaked {
		c.expectPresent(o)
	}

	collecting := c.startCollector(gc.Options{CollectUnservedReferences: true})
	c.awaitGone(leaked...)
	for dependent, owner := range kept {
		if owner == beforeRestore || owner == moved {
			c.eventually(dependent.name+" to be held", func() bool { return collecting.did(dependent, "hold", "OwnerReplaced", "done") })
		}
		c.awaitOwners(dependent, owner)
	}
}

func deletedDefinition(c cluster) {
	widgets, crd := c.define("Gadget")
	observed := c.create(configMaps, "observed", c.create(widgets, "owner").ref())
	var watches atomic.Int32
	running := c.startCollector(gc.Options{}, countWatches(widgets, &watches))
	c.eventually("the watch to open", func() bool { return watches.Load() == 1 })
	before := running.Stats().Types
	c.delete(crd, background)
	c.awaitGone(observed, crd)
	c.eventually("the watch to be freed", func() bool { return watches.Load() == 0 && running.Stats().Types == before-1 })
	running.stop()

	widgets, crd = c.define("Gizmo")
	owner := c.create(widgets, "owner")
	unobserved := c.create(configMaps, "unobserved", owner.ref())
	c.delete(crd, background)
	c.awaitGone(crd)
	c.eventually("discovery to drop the API", func() bool {
		_, err := c.Client.Discovery().ServerResourcesForGroupVersion(widgets.GroupVersion().String())
		return err != nil
	})
	c.startCollector(gc.Options{})
	c.awaitEvent(unobserved, "OwnerUnserved", "Gizmo")
	c.awaitOwners(unobserved, owner)
}

// expectOthersGoOn shows that background and foreground deletion work.
func (c cluster) expectOthersGoOn() {
	c.t.Helper()
	c.catchUp(configMaps)
	owner := c.create(secrets, "waiting")
	dependent := c.create(configMaps, "blocker", owner.ref())
	c.delete(owner, foreground)
	c.awaitGone(dependent, owner)
}

// orphanFamily deletes a new owner as orphan, and waits for its dependent to be detached.
func (c cluster) orphanFamily(name string) object {
	c.t.Helper()
	owner := c.create(secrets, name)
	dependent := c.create(configMaps, name, owner.ref())
	c.delete(owner, orphan)
	c.awaitOwners(dependent)
	return owner
}

func deadAPIService(c cluster) {
	c.deadAPI("metrics.k8s.io")
	running := c.startCollector(gc.Options{CollectUnservedReferences: true})
	c.awaitGone(c.orphanFamily("beside-metrics"))

	const group = "dead.example.com"
	service := c.deadAPI(group)
	c.eventually("the API to be named", func() bool { return running.isBroken(group + "/v1") })
	c.expectOthersGoOn()
	unseen := absentOwner(newKind(group+"/v1", "Thing", false))
	dependent := c.create(configMaps, "of-unseen", unseen.ref())
	c.awaitEvent(dependent, "OwnerUnknown", group)
	held := c.orphanFamily("held")
	c.awaitEvent(held, "OrphanHeld", group, "--ignore-resources=*."+group)
	running.stop()
	c.expectPresent(held)
	c.awaitOwners(dependent, unseen)

	// Each way out works.
	ignoring := c.startCollector(gc.Options{IgnoreResources: []schema.GroupResource{{Group: group, Resource: "*"}}})
	c.awaitGone(held)
	ignoring.stop()
	c.startCollector(gc.Options{})
	held = c.orphanFamily("held-again")
	c.awaitEvent(held, "OrphanHeld", group)
	c.delete(service, background)
	c.awaitGone(held)
}

func deadConversion(c cluster) {
	widgets, crd := c.define("Widget", "v2")
	owner, held := c.create(widgets, "owner"), c.create(secrets, "held")
	owned, hidden := c.create(configMaps, "owned", owner.ref()), c.create(widgets, "hidden", held.ref())
	c.patch(crd, fmt.Sprintf("spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %q}}}}", c.deadWebhook()))
	c.awaitServed(widgets.at("v2"), false)

	running := c.startCollector(gc.Options{})
	name := widgets.GroupResource().String()
	c.eventually("the type to be named", func() bool { return running.isBroken(name) })
	c.expectOthersGoOn()
	c.delete(held, orphan)
	c.awaitEvent(held, "OrphanHeld", name+" cannot be read", "--ignore-resources="+name)
	c.expectPresent(held)
	c.awaitOwners(owned, owner)

	c.patch(crd, "spec: {conversion: {strategy: None, webhook: null}}")
	c.awaitGone(held)
	c.catchUp(secrets, widgets)
	c.awaitOwners(hidden)
	c.awaitOwners(owned, owner)
}
