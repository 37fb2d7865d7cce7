package sweep

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

// Facts is all that the judges of one scan were given. It goes into bug reports, so it holds no content of any file.
type Facts struct {
	Owners       OwnerFacts    `json:"owners"`
	Observations []Observation `json:"observations"`

	mutex sync.Mutex
}

// OwnerFacts is as much of the API server's and the runtime's answers as a judge reads.
type OwnerFacts struct {
	Asked          time.Time         `json:"asked"`
	MinAge         metav1.Duration   `json:"minAge"`
	NodeOptedOut   bool              `json:"nodeOptedOut"`
	SkipsHostPorts bool              `json:"skipsHostPorts"`
	Pods           []corev1.Pod      `json:"pods"`
	Sandboxes      []state.Sandbox   `json:"sandboxes"`
	Containers     []state.Container `json:"containers"`
	Partial        string            `json:"partial,omitempty"`
}

// Observation is the evidence on one thing.
type Observation struct {
	Kind     string          `json:"kind"`
	Name     string          `json:"name"`
	Type     string          `json:"type"`
	Evidence json.RawMessage `json:"evidence"`
}

// evidenceTypes is every type that observe gives.
var evidenceTypes = []evidence{
	foreign{}, sandbox{}, podCgroup{}, containerCgroup{}, hostPort{}, reservation{}, cacheEvidence{}, flannelEvidence{},
	pin{}, crioPin{}, podTree{}, logLink{}, shim{}, bundle{}, mountPoint{},
}

// failure is an error as a plain value. The empty one is none.
type failure string

func (f failure) Error() string { return string(f) }

func failureOf(err error) failure {
	if err == nil {
		return ""
	}
	return failure(err.Error())
}

// recordOwners does nothing on a nil Facts, like record.
func (f *Facts) recordOwners(snapshot state.Snapshot, o *owners) {
	if f == nil {
		return
	}
	f.Owners = OwnerFacts{
		Asked: o.asked, MinAge: metav1.Duration{Duration: o.minAge}, NodeOptedOut: o.nodeOptedOut, SkipsHostPorts: o.skipsHostPorts,
		Sandboxes: snapshot.Runtime.Sandboxes, Containers: snapshot.Runtime.Containers, Partial: string(failureOf(o.partialRuntime)),
	}
	for i := range snapshot.Pods {
		f.Owners.Pods = append(f.Owners.Pods, podFacts(&snapshot.Pods[i]))
	}
}

// podFacts copies what the judges read, and so leaves out a pod's environment, commands, images and other annotations.
func podFacts(pod *corev1.Pod) corev1.Pod {
	facts := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Annotations: map[string]string{}},
		Status:     corev1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP, PodIPs: pod.Status.PodIPs},
	}
	if uid := state.LocalUID(pod); uid != string(pod.UID) {
		facts.Annotations[corev1.MirrorPodAnnotationKey] = uid
	}
	if object.OptedOut(pod) {
		facts.Annotations[object.KeepKey] = "true"
	}
	if usesClaim(pod) {
		facts.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}}
	}
	for _, id := range runningContainers(pod) {
		facts.Status.ContainerStatuses = append(facts.Status.ContainerStatuses,
			corev1.ContainerStatus{ContainerID: "://" + id, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}})
	}
	return facts
}

// record keeps the exported fields of the evidence.
func (f *Facts) record(k kind, c candidate, e evidence) {
	if f == nil {
		return
	}
	encoded, err := json.Marshal(e)
	if err != nil { // Such as for a file that is dated after the year 9999.
		f.record(k, c, foreign{c.name(), unknown(reasonUnreadable, "its state could not be recorded", err)})
		return
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.Observations = append(f.Observations, Observation{Kind: k.name, Name: c.name(), Type: reflect.TypeOf(e).Name(), Evidence: encoded})
}

// Replay gives the findings of today's judges on recorded facts, by kind and name.
func (f *Facts) Replay() (findings []report.Finding, err error) {
	snapshot := state.Snapshot{Node: &corev1.Node{}, Pods: f.Owners.Pods, Runtime: state.Inventory{Sandboxes: f.Owners.Sandboxes, Containers: f.Owners.Containers}}
	if f.Owners.Partial != "" {
		snapshot.Runtime.Partial = errors.New(f.Owners.Partial)
	}
	o := newOwners(snapshot, f.Owners.Asked, f.Owners.MinAge.Duration)
	o.nodeOptedOut, o.skipsHostPorts = f.Owners.NodeOptedOut, f.Owners.SkipsHostPorts
	for _, observed := range f.Observations {
		i := slices.IndexFunc(evidenceTypes, func(e evidence) bool { return reflect.TypeOf(e).Name() == observed.Type })
		if i < 0 {
			return nil, fmt.Errorf("%s %s has evidence of the unknown type %q", observed.Kind, observed.Name, observed.Type)
		}
		e := reflect.New(reflect.TypeOf(evidenceTypes[i])).Interface().(evidence)
		if err := json.Unmarshal(observed.Evidence, e); err != nil {
			return nil, fmt.Errorf("%s %s: %w", observed.Kind, observed.Name, err)
		}
		if finding := o.judge(e); finding.Verdict != "" {
			finding.Kind, finding.Name, finding.Owner = observed.Kind, observed.Name, ""
			findings = append(findings, finding)
		}
	}
	slices.SortFunc(findings, CompareFindings)
	return findings, nil
}

// CompareFindings is the order of Replay.
func CompareFindings(a, b report.Finding) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Message, b.Message))
}
