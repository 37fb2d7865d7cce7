package fix

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
)

// A version is one state of one object.
type version struct {
	UID             types.UID
	ResourceVersion string
}

// save writes a step's objects to a new file, as a List. It leaves out those that have changed since the look.
func (f *Fixer) save(ctx context.Context, v *view.View, s *Step) (saved map[version]bool, err error) {
	if err := os.MkdirAll(f.BackupDir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(f.BackupDir, time.Now().UTC().Format("20060102T150405.000Z")+"-*.json") // Its mode is 0600.
	if err != nil {
		return nil, err
	}
	type scope struct {
		*owners.Type
		namespace string
	}
	names, wanted, saved := map[scope][]string{}, map[version]bool{}, map[version]bool{}
	for _, change := range s.changes {
		o := change.Object
		names[scope{o.Type, o.Namespace}], wanted[version{o.UID, o.ResourceVersion}] = append(names[scope{o.Type, o.Namespace}], o.Name), true
	}
	out, separator := bufio.NewWriter(file), ""
	fmt.Fprint(out, `{"apiVersion": "v1", "kind": "List", "items": [`)
	for in, names := range names {
		err = cmp.Or(err, f.manifests(ctx, v, in.Type, in.namespace, names, func(manifest json.RawMessage) {
			var head struct {
				Kind     string
				Metadata version
			}
			if json.Unmarshal(manifest, &head) != nil || !wanted[head.Metadata] {
				return
			}
			// The items in a list of a built-in type come without their kind.
			if head.Kind == "" {
				manifest = fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,%s`, in.GroupVersion(), in.Kind, manifest[1:])
			}
			fmt.Fprintf(out, "%s\n%s", separator, manifest)
			saved[head.Metadata], separator = true, ","
		}))
	}
	fmt.Fprint(out, "\n]}\n")
	if err = errors.Join(err, out.Flush(), file.Sync(), file.Close()); err != nil || len(saved) == 0 {
		return nil, errors.Join(err, os.Remove(file.Name()))
	}
	s.Backup = file.Name()
	return saved, nil
}

// manifests never asks for a Secret's data. It drops the annotations too, where several tools keep a copy of that.
func (f *Fixer) manifests(ctx context.Context, v *view.View, t *owners.Type, namespace string, names []string, visit func(json.RawMessage)) error {
	if t.GroupResource() != corev1.Resource("secrets") {
		return f.Writer.Manifests(ctx, t, namespace, names, visit)
	}
	return v.Cluster.List(ctx, t, namespace, func(meta *metav1.ObjectMeta) {
		secret := metav1.PartialObjectMetadata{ObjectMeta: *meta}
		secret.Annotations = nil
		manifest, _ := json.Marshal(secret) // It has just been decoded.
		visit(manifest)
	})
}
