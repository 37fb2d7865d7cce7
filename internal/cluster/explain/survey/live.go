package survey

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

// Detail is what a live read adds to the graph's copy of an object.
type Detail struct {
	Labels map[string]string
	// Writers has the field manager of each finalizer, and Adopter is that of the owner references.
	Writers map[string]string
	Adopter string
}

type detailRead struct {
	Detail
	err error
}

// Get reads an object live and puts it in the graph. It gives nil if there is none.
func (v *View) Get(ctx context.Context, t *owners.Type, namespace, name string) (*owners.Object, error) {
	meta, err := v.reader.Get(ctx, t, namespace, name)
	if meta == nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.details[meta.UID] = detailRead{Detail: detailOf(meta)}
	return v.put(t, meta), nil
}

// Refresh reads objects live, once each. The graph takes the answers, and forgets what has gone.
func (v *View) Refresh(ctx context.Context, objects ...*owners.Object) {
	objects = slices.DeleteFunc(slices.Clone(objects), func(o *owners.Object) bool { _, done := v.details[o.UID]; return done })
	inParallel(objects, func(o *owners.Object) {
		live, err := v.Get(ctx, o.Type, o.Namespace, o.Name)
		if err != nil {
			v.miss(o.Type.String(), err)
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		if live == nil || live.UID != o.UID {
			if v.details[o.UID] = (detailRead{err: err}); err == nil {
				v.Graph.Forget(o.UID)
			}
		}
	})
}

// Detail refreshes an object. It is empty if that fails, or if the object has gone.
func (v *View) Detail(ctx context.Context, o *owners.Object) (Detail, error) {
	v.Refresh(ctx, o)
	return v.details[o.UID].Detail, v.details[o.UID].err
}

func detailOf(meta *metav1.ObjectMeta) Detail {
	d := Detail{Labels: meta.Labels, Writers: map[string]string{}}
	for _, entry := range meta.ManagedFields {
		var fields struct {
			Metadata struct {
				Finalizers map[string]struct{} `json:"f:finalizers"`
				Owners     map[string]struct{} `json:"f:ownerReferences"`
			} `json:"f:metadata"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		for key := range fields.Metadata.Finalizers {
			var finalizer string
			if json.Unmarshal([]byte(strings.TrimPrefix(key, "v:")), &finalizer) == nil {
				d.Writers[finalizer] = entry.Manager
			}
		}
		if len(fields.Metadata.Owners) > 0 {
			d.Adopter = entry.Manager
		}
	}
	return d
}

// Look makes the live reads that the judge needs for these objects' references.
func (v *View) Look(ctx context.Context, objects ...*owners.Object) {
	unread := map[owners.Address]bool{}
	for _, o := range objects {
		for _, ref := range o.Owners {
			if link := v.Link(o, ref); link.State == owners.Unread {
				unread[link.Address] = true
			}
		}
	}
	inParallel(slices.Collect(maps.Keys(unread)), func(a owners.Address) {
		read := v.reader.Find(ctx, v.Catalog, a)
		if unseen, ok := errors.AsType[*owners.Unseen](read.Err); ok {
			v.miss(unseen.Resource.String(), unseen.Err)
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		v.Reads[a] = read
	})
}

// Decide gives the collector's verdict, with every reference looked up.
func (v *View) Decide(ctx context.Context, o *owners.Object) owners.Verdict {
	v.Look(ctx, o)
	return v.Verdict(o)
}
