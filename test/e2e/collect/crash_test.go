//go:build linux

package collect

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
)

const family = 40

// cascades are three deletions, one in each mode, beside a family that is not deleted.
type cascades struct {
	cluster
	owners     map[metav1.DeletionPropagation]object
	dependents map[metav1.DeletionPropagation][]object
}

const untouched metav1.DeletionPropagation = "Untouched"

func (c cluster) createCascades() cascades {
	s := cascades{c, map[metav1.DeletionPropagation]object{}, map[metav1.DeletionPropagation][]object{}}
	for _, policy := range []metav1.DeletionPropagation{background, foreground, orphan, untouched} {
		name := strings.ToLower(string(policy))
		s.owners[policy] = c.create(secrets, name)
		for i := range family {
			s.dependents[policy] = append(s.dependents[policy], c.create(configMaps, fmt.Sprint(name, i), s.owners[policy].ref()))
		}
	}
	return s
}

func (s cascades) begin() {
	for _, policy := range []metav1.DeletionPropagation{background, foreground, orphan} {
		s.delete(s.owners[policy], policy)
	}
}

// left counts the dependents that a collector has yet to delete or detach.
func (s cascades) left() (n int) {
	for _, item := range s.list(configMaps) {
		if refs := item.GetOwnerReferences(); len(refs) > 0 && refs[0].UID != s.owners[untouched].uid {
			n++
		}
	}
	return n
}

func (s cascades) awaitEnd() {
	s.t.Helper()
	s.awaitGone(s.owners[foreground], s.owners[orphan])
	s.awaitGone(append(s.dependents[foreground], s.dependents[background]...)...)
	s.catchUp(secrets, configMaps)
	for i := range family {
		s.awaitOwners(s.dependents[orphan][i])
		s.awaitOwners(s.dependents[untouched][i], s.owners[untouched])
	}
}

// stallHalfway makes the server refuse changes to every second dependent, so that the cascades
// stop in the middle however fast the machine is. It gives the function that lifts the ban.
func (s cascades) stallHalfway() (lift func()) {
	const admission = "admissionregistration.k8s.io/v1"
	policies := newKind(admission, "ValidatingAdmissionPolicy", true)
	policies.Resource = "validatingadmissionpolicies"
	s.createFrom(policies, s.namespace, `spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE, DELETE]}]}
  validations: [{expression: "!oldObject.metadata.name.matches('^(background|foreground|orphan).*[13579]$')"}]`)
	binding := s.createFrom(newKind(admission, "ValidatingAdmissionPolicyBinding", true), s.namespace, "spec: {validationActions: [Deny], policyName: "+s.namespace+"}")
	awaitBan := func(want bool) {
		s.eventually(fmt.Sprint("the ban to hold: ", want), func() bool {
			probe := s.dependents[orphan][1]
			return want == (s.clientOf(probe).Delete(s.t.Context(), probe.name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}) != nil)
		})
	}
	awaitBan(true)
	return func() {
		s.delete(binding, background)
		awaitBan(false)
	}
}

func (s cascades) awaitHalfway() {
	s.t.Helper()
	s.eventually("half of each cascade", func() bool { return s.left() == 3*family/2 })
	s.expectPresent(s.owners[foreground])
	s.expectPresent(s.owners[orphan])
}

func (c cluster) startController(flags ...string) *fixture.Run {
	c.t.Helper()
	args := []string{"controller", "--enable-garbage-collector", "--metrics-bind-address=0", "--health-probe-bind-address=0"}
	return fixture.NewRun(c.t, c.Command(c.t.Context(), fixture.Checked(c.t), append(args, flags...)...)).Start()
}

func leaderKilled(c cluster) {
	s := c.createCascades()
	lift := s.stallHalfway()
	lease := "--leader-elect-resource-namespace=" + c.namespace
	leader := c.startController(lease)
	c.catchUp(secrets, configMaps)
	standby := c.startController(lease)
	s.begin()
	s.awaitHalfway()
	c.awaitEvent(s.owners[orphan], "OrphanHeld", "configmaps", "cannot be detached")
	if strings.Contains(standby.Stderr.String(), "collector is ready") {
		c.t.Fatal("both replicas collect")
	}
	leader.Kill()
	lift()
	s.awaitEnd()
}

func serverRestarts(c cluster) {
	s := c.createCascades()
	lift := s.stallHalfway()
	c.startController("--leader-elect=false")
	c.catchUp(secrets, configMaps)
	s.begin()
	s.awaitHalfway()
	c.must(c.StopAPIServer())
	c.must(c.StartAPIServer(c.t.Context()))
	lift()
	s.awaitEnd()
}
