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

	"github.com/swab-gc/swab/internal/report"
)

// HistoryFile outlives a restart of the agent, but not a reboot, after which every sandbox is new.
const HistoryFile = "/run/swab-cni-repair.json"

// history is what repair must remember in order not to loop. The zero value is none.
type history struct {
	// CNIPod is the pod whose CNI is being tried, or several with commas between. A successor gets a fresh try.
	CNIPod types.UID `json:"cniPod"`
	// Sandboxes were there at the first repair, or at the halt. Any other is new, whatever the clock says.
	Sandboxes []string `json:"sandboxes"`
	// Verified is set once a new sandbox has come up on the expected network.
	Verified bool `json:"proven"`
	// Halted says which new sandbox came up miswired.
	Halted string `json:"halted,omitempty"`
	// Halts counts the halts that each controller's pods caused. It outlasts them, unlike the rest.
	Halts map[types.UID]int `json:"strikes,omitempty"`
	// LastRepair and CanaryDue say when the next repair may be: the second counts until Verified.
	LastRepair time.Time `json:"lastRepair"`
	CanaryDue  time.Time `json:"canaryDue"`
}

func (h history) started() bool { return len(h.Sandboxes) > 0 }

// givesUpOn keeps a workload that always lands on another network from restarting repair after each healthy pod.
func (h history) givesUpOn(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && h.Halts[owner.UID] >= 2
}

// restrict turns garbage that repair has stopped trying to replace into something stuck.
func (h history) restrict(f report.Finding, pod *corev1.Pod) report.Finding {
	switch {
	case f.Verdict != report.Garbage:
	case h.givesUpOn(pod):
		f.Verdict, f.Reason = report.Stuck, reasonHalted
		f.Message += "; new pods of its controller have twice come up miswired too"
	case h.Halted != "":
		f.Verdict, f.Reason = report.Stuck, reasonHalted
		f.Message += fmt.Sprintf("; repair has stopped, because the new pod %s came up miswired too", h.Halted)
	}
	return f
}

// advance learns from the sandboxes that have come up since. It is a pure function.
func (h history) advance(o observation) history {
	if h.CNIPod != o.cniPods() {
		return history{}
	}
	if !h.started() {
		return h
	}
	var newCorrect, newMiswired []runningPod
	miswired := false
	for _, p := range o.pods {
		if h.givesUpOn(p.pod) {
			continue
		}
		a := o.attachmentOf(p)
		miswired = miswired || a.fault != ""
		switch {
		case slices.Contains(h.Sandboxes, p.sandbox.ID):
		case a.correct:
			newCorrect = append(newCorrect, p)
		case a.fault != "":
			newMiswired = append(newMiswired, p)
		}
	}
	switch {
	case len(newMiswired) > 0:
		pod := newMiswired[0].pod
		halts := map[types.UID]int{}
		maps.Copy(halts, h.Halts)
		if owner := metav1.GetControllerOf(pod); owner != nil && h.Halted == "" {
			halts[owner.UID]++
		}
		return history{CNIPod: h.CNIPod, Halts: halts, Sandboxes: o.sandboxIDs(), Halted: pod.Namespace + "/" + pod.Name}
	case len(newCorrect) > 0 && (h.Halted != "" || !miswired):
		return history{CNIPod: h.CNIPod, Halts: h.Halts}
	case len(newCorrect) > 0:
		h.Verified = true
	}
	return h
}

// canaryWait is how long after a first pod has gone its replacement is waited for. It may start on another node.
const canaryWait = time.Minute

// before gives the history as it must be stored before a pod is removed, in case the agent dies right after.
func (h history) before(o observation, p runningPod, now time.Time) history {
	if !h.started() {
		h.CNIPod, h.Sandboxes = o.cniPods(), o.sandboxIDs()
	}
	h.LastRepair, h.CanaryDue = now, now.Add(canaryWait)
	if grace := p.pod.Spec.TerminationGracePeriodSeconds; grace != nil {
		h.CanaryDue = h.CanaryDue.Add(time.Duration(min(*grace, 3600)) * time.Second)
	}
	return h
}

func (h history) nextRepair(interval time.Duration) time.Time {
	if next := h.LastRepair.Add(interval); h.Verified || next.After(h.CanaryDue) {
		return next
	}
	return h.CanaryDue
}

func loadHistory(path string) (history, error) {
	var h history
	content, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(content, &h)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return history{}, fmt.Errorf("reading %s: %w", path, err)
	}
	return h, nil
}

func (h history) store(path string) error {
	content, err := json.Marshal(h)
	if err == nil {
		err = os.WriteFile(path+".new", content, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
