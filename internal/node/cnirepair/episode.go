//go:build linux

package cnirepair

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// episodePath outlives a restart of the agent, but not a reboot, which makes for a new situation.
const episodePath = "/run/swab-cni-repair.json"

// episode is what repair must remember in order not to loop. The zero value is none.
type episode struct {
	// CNIPod is the pod whose CNI is being tried. Its successor gets a fresh try.
	CNIPod types.UID `json:"cniPod"`
	// Sandboxes were there at the first repair, or at the halt. Any other is new, whatever the clock says.
	Sandboxes []string `json:"sandboxes"`
	// Proven is set once a new sandbox has come up well wired.
	Proven bool `json:"proven"`
	// Halted says which new sandbox came up miswired.
	Halted string `json:"halted,omitempty"`
	// Strikes counts the halts that each controller's pods caused. It outlasts them, unlike the rest.
	Strikes map[types.UID]int `json:"strikes,omitempty"`
	// LastRepair and CanaryDue say when the next repair may be: the second counts until Proven.
	LastRepair time.Time `json:"lastRepair"`
	CanaryDue  time.Time `json:"canaryDue"`
}

func (e episode) started() bool { return len(e.Sandboxes) > 0 }

// hopeless keeps a workload that always lands on another network from restarting repair after each healthy pod.
func (e episode) hopeless(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && e.Strikes[owner.UID] >= 2
}

// advance learns from the sandboxes that have come up since. It is a pure function.
func (e episode) advance(s situation) episode {
	if e.CNIPod != s.provider.pod.UID {
		return episode{}
	}
	if !e.started() {
		return e
	}
	var newRight, newMiswired []subject
	miswired := false
	for _, sub := range s.subjects {
		if e.hopeless(sub.pod) {
			continue
		}
		w := s.wiringOf(sub)
		miswired = miswired || w.fault != ""
		switch {
		case slices.Contains(e.Sandboxes, sub.sandbox.ID):
		case w.right:
			newRight = append(newRight, sub)
		case w.fault != "":
			newMiswired = append(newMiswired, sub)
		}
	}
	switch {
	case len(newMiswired) > 0:
		pod := newMiswired[0].pod
		strikes := map[types.UID]int{}
		maps.Copy(strikes, e.Strikes)
		if owner := metav1.GetControllerOf(pod); owner != nil && e.Halted == "" {
			strikes[owner.UID]++
		}
		return episode{CNIPod: e.CNIPod, Strikes: strikes, Sandboxes: s.sandboxIDs(), Halted: pod.Namespace + "/" + pod.Name}
	case len(newRight) > 0 && (e.Halted != "" || !miswired):
		return episode{CNIPod: e.CNIPod, Strikes: e.Strikes}
	case len(newRight) > 0:
		e.Proven = true
	}
	return e
}

// canaryWait is how long after a first pod has gone its replacement is waited for. It may start on another node.
const canaryWait = time.Minute

// before gives the episode as it must be stored before a pod is removed, in case the agent dies right after.
func (e episode) before(s situation, sub subject, now time.Time) episode {
	if !e.started() {
		e.CNIPod, e.Sandboxes = s.provider.pod.UID, s.sandboxIDs()
	}
	e.LastRepair, e.CanaryDue = now, now.Add(canaryWait)
	if grace := sub.pod.Spec.TerminationGracePeriodSeconds; grace != nil {
		e.CanaryDue = e.CanaryDue.Add(time.Duration(min(*grace, 3600)) * time.Second)
	}
	return e
}

func (e episode) nextRepair(interval time.Duration) time.Time {
	if next := e.LastRepair.Add(interval); e.Proven || next.After(e.CanaryDue) {
		return next
	}
	return e.CanaryDue
}

func (s situation) sandboxIDs() []string {
	ids := make([]string, len(s.subjects))
	for i, sub := range s.subjects {
		ids[i] = sub.sandbox.ID
	}
	return ids
}

func loadEpisode() (episode, error) {
	var e episode
	content, err := os.ReadFile(episodePath)
	if err == nil {
		err = json.Unmarshal(content, &e)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return episode{}, fmt.Errorf("reading %s: %w", episodePath, err)
	}
	return e, nil
}

func (e episode) store() error {
	content, err := json.Marshal(e)
	if err == nil {
		err = os.WriteFile(episodePath+".new", content, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(episodePath+".new", episodePath)
}
