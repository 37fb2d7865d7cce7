package plan

// This file changes the replica count for a surge, and keeps on the object itself all that it takes to put the count back.

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/swab-gc/swab/internal/report"
)

const (
	// SurgedLabel finds the objects that have a record. The record counts only beside it, because
	// Kubernetes copies a Deployment's annotations to its ReplicaSet, and back at a rollback.
	SurgedLabel    = "swab.dev/surged"
	surgeRecordKey = "swab.dev/surge-record"
)

// The resources that set a Deployment's count. Each overrules the one before it.
var (
	Deployments   = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	Autoscalers   = schema.GroupVersionResource{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"}
	ScaledObjects = schema.GroupVersionResource{Group: "keda.sh", Version: "v1alpha1", Resource: "scaledobjects"}
)

// Counts are the fields of those three that a surge changes. Each has some of them.
type Counts struct {
	Replicas        *int32 `json:"replicas,omitempty"`
	MinReplicas     *int32 `json:"minReplicas,omitempty"`
	MaxReplicas     *int32 `json:"maxReplicas,omitempty"`
	MinReplicaCount *int32 `json:"minReplicaCount,omitempty"`
	MaxReplicaCount *int32 `json:"maxReplicaCount,omitempty"`
}

// Target names a Scalable.
type Target struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
}

// Kind is in lower case.
func (t Target) Kind() string { return t.Resource.Resource[:max(len(t.Resource.Resource)-1, 0)] }

func (t Target) String() string { return t.Kind() + " " + t.Namespace + "/" + t.Name }

// Scalable is a Deployment, a HorizontalPodAutoscaler or KEDA's ScaledObject.
type Scalable struct {
	Resource          schema.GroupVersionResource `json:"-"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Counts
		ScaleTargetRef struct {
			Kind string `json:"kind"`
			Name string `json:"name"`
		} `json:"scaleTargetRef,omitzero"`
	} `json:"spec"`
}

// Target names it.
func (o *Scalable) Target() Target { return Target{o.Resource, o.Namespace, o.Name} }

// surgeRecord says that each of Nodes has added one replica to Base.
type surgeRecord struct {
	Original Counts    `json:"original"`
	Raised   Counts    `json:"raised"`
	Base     int32     `json:"base"`
	Nodes    []string  `json:"nodes"`
	At       time.Time `json:"at"`
}

// record also says whether the count, or the minimum, is still what swab set. If not, it is someone else's.
// A maximum that someone has set since is the one to go back to.
func (o *Scalable) record() (r surgeRecord, stands bool) {
	if o.Labels[SurgedLabel] == "" || json.Unmarshal([]byte(o.Annotations[surgeRecordKey]), &r) != nil {
		return surgeRecord{}, false
	}
	now := o.Spec.Counts
	if !reflect.DeepEqual(r.Raised.MaxReplicas, now.MaxReplicas) || !reflect.DeepEqual(r.Raised.MaxReplicaCount, now.MaxReplicaCount) {
		r.Original.MaxReplicas, r.Original.MaxReplicaCount = now.MaxReplicas, now.MaxReplicaCount
		r.Raised.MaxReplicas, r.Raised.MaxReplicaCount = now.MaxReplicas, now.MaxReplicaCount
	}
	return r, reflect.DeepEqual(r.Raised, now)
}

// RaisedFor names the nodes for which the count is raised, and says when the last of them raised it.
func (o *Scalable) RaisedFor() (nodes []string, at time.Time) {
	if r, stands := o.record(); stands {
		return r.Nodes, r.At
	}
	return nil, at
}

func (o *Scalable) raisedFor(node string) bool {
	nodes, _ := o.RaisedFor()
	return slices.Contains(nodes, node)
}

// Raise adds a replica for a node, unless it has one. replicas is the Deployment's count, which an autoscaler may have put above its minimum.
func (o *Scalable) Raise(node string, replicas int32, now time.Time) {
	r, stands := o.record()
	if !stands {
		counts := o.Spec.Counts
		r = surgeRecord{Original: counts, Base: *cmp.Or(counts.Replicas, new(max(replicas, *cmp.Or(counts.MinReplicas, counts.MinReplicaCount, &replicas))))}
	}
	if !slices.Contains(r.Nodes, node) {
		r.Nodes, r.At = append(r.Nodes, node), now.UTC().Truncate(time.Second)
	}
	o.apply(r)
}

// Restore takes back the replicas of the nodes that are done, and says what it did. A count that someone else has set stays.
func (o *Scalable) Restore(done func(node string) bool) (items []Item) {
	r, stands := o.record()
	for _, node := range r.Nodes {
		if done(node) {
			item := Item{Node: node, Finding: report.Finding{
				Kind: KindWorkload, Name: o.Namespace + "/" + o.Target().Kind() + "/" + o.Name, Verdict: report.Garbage, Reason: SurgeUndone, Result: report.Removed,
				Message: "removed the extra replica from " + o.Target().String(),
			}}
			if !stands {
				item.Message = "removed the record of a surge from " + o.Target().String() + ", whose count someone else has set since"
			}
			items = append(items, item)
		}
	}
	switch r.Nodes = slices.DeleteFunc(r.Nodes, done); {
	case len(items) == 0:
	case !stands:
		o.apply(surgeRecord{Original: o.Spec.Counts})
	default:
		o.apply(r)
	}
	return items
}

// kedaMaximum is what KEDA takes an absent maxReplicaCount for.
const kedaMaximum = 100

// apply sets the counts and the record together. Without nodes, that is the original counts and no record.
func (o *Scalable) apply(r surgeRecord) {
	o.Spec.Counts, o.Labels, o.Annotations = r.Original, maps.Clone(o.Labels), maps.Clone(o.Annotations)
	if len(r.Nodes) == 0 {
		delete(o.Labels, SurgedLabel)
		delete(o.Annotations, surgeRecordKey)
		return
	}
	wanted, counts := r.Base+int32(len(r.Nodes)), &o.Spec.Counts
	switch o.Resource {
	case Deployments:
		counts.Replicas = &wanted
	case Autoscalers:
		counts.MinReplicas, counts.MaxReplicas = &wanted, new(max(wanted, *cmp.Or(counts.MaxReplicas, &wanted)))
	default:
		if counts.MinReplicaCount = &wanted; wanted > *cmp.Or(counts.MaxReplicaCount, new(int32(kedaMaximum))) {
			counts.MaxReplicaCount = &wanted
		}
	}
	r.Raised = *counts
	encoded, _ := json.Marshal(r) // Each of its types can be encoded.
	metav1.SetMetaDataLabel(&o.ObjectMeta, SurgedLabel, "true")
	metav1.SetMetaDataAnnotation(&o.ObjectMeta, surgeRecordKey, string(encoded))
}

// PatchFrom gives the merge patch for what Raise or Restore has changed, or nil. It applies only to the version that they saw.
func (o *Scalable) PatchFrom(before *Scalable) []byte {
	if maps.Equal(o.Labels, before.Labels) && maps.Equal(o.Annotations, before.Annotations) {
		return nil
	}
	type metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]*string `json:"labels"`
		Annotations     map[string]*string `json:"annotations"`
	}
	patch := struct {
		Metadata metadata          `json:"metadata"`
		Spec     map[string]*int32 `json:"spec"`
	}{metadata{o.ResourceVersion, entry(o.Labels, SurgedLabel), entry(o.Annotations, surgeRecordKey)}, map[string]*int32{}}
	// A count that is nil removes its field, as when minReplicaCount was absent before the surge.
	for name, count := range o.Spec.byName() {
		if !reflect.DeepEqual(count, before.Spec.byName()[name]) {
			patch.Spec[name] = count
		}
	}
	encoded, _ := json.Marshal(patch) // Each of its types can be encoded.
	return encoded
}

func (c Counts) byName() map[string]*int32 {
	return map[string]*int32{"replicas": c.Replicas, "minReplicas": c.MinReplicas, "maxReplicas": c.MaxReplicas, "minReplicaCount": c.MinReplicaCount, "maxReplicaCount": c.MaxReplicaCount}
}

// entry sets one key in a merge patch, or removes it.
func entry(from map[string]string, key string) map[string]*string {
	if value, found := from[key]; found {
		return map[string]*string{key: &value}
	}
	return map[string]*string{key: nil}
}
