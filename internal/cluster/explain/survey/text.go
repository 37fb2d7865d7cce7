package survey

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/swab-gc/swab/internal/cluster/owners"
)

// Kind names a type as kubectl get -o name does.
func Kind(t *owners.Type) string { return strings.TrimSuffix(strings.ToLower(t.Kind)+"."+t.Group, ".") }

// Name is an object's name as kubectl and swab take it.
func Name(o *owners.Object) string { return Kind(o.Type) + "/" + o.Name }

// NameFrom adds the object's namespace, unless that is the one being talked of.
func NameFrom(namespace string, o *owners.Object) string {
	if o.Namespace == "" || o.Namespace == namespace {
		return Name(o)
	}
	return Name(o) + " in " + o.Namespace
}

// Path is namespace/name, or the name alone.
func Path(o *owners.Object) string { return strings.TrimPrefix(o.Namespace+"/"+o.Name, "/") }

// Since gives an age as kubectl prints it.
func (v *View) Since(t time.Time) string { return duration.HumanDuration(max(v.Now.Sub(t), 0)) }
