// Package survey reads a cluster into the collector's graph, for the commands that explain it. It never
// writes. What it cannot read is remembered as unseen, and the rest goes on.
package survey

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/cluster/owners/metaclient"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/report"
)

// The resources that have rules of their own.
var (
	Pods        = schema.GroupResource{Resource: "pods"}
	Nodes       = schema.GroupResource{Resource: "nodes"}
	Namespaces  = schema.GroupResource{Resource: "namespaces"}
	Claims      = schema.GroupResource{Resource: "persistentvolumeclaims"}
	Definitions = schema.GroupResource{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"}
)

// The remedies for what is unseen.
const (
	RemedyForbidden = "ask for get and list on it, or keep to one namespace with -n"
	remedyDiscovery = "swab scan names the APIService and its backend"
)

// View is what one command has read so far. Its methods are for one goroutine.
type View struct {
	owners.Judge
	Shell
	Client kube.Client
	Now    time.Time

	reader *metaclient.Client
	// loaded has the namespaces of which every type was asked for.
	loaded map[string]bool
	// claimUsers is by namespace, and then by claim.
	claimUsers map[string]map[string][]*owners.Object
	// mu guards what the view's own workers write.
	mu      sync.Mutex
	listed  map[scope]error
	byType  map[*owners.Type][]types.UID
	born    map[types.UID]int64
	details map[types.UID]detailRead
	unseen  map[string]report.Unseen
}

// New gives a view of a cluster that serves nothing.
func New(shell Shell) *View {
	return &View{
		Judge: owners.Judge{Graph: owners.NewGraph(), Catalog: &owners.Catalog{}, Reads: map[owners.Address]owners.Read{}}, Shell: shell, Now: time.Now(),
		loaded: map[string]bool{}, listed: map[scope]error{}, byType: map[*owners.Type][]types.UID{}, born: map[types.UID]int64{},
		details: map[types.UID]detailRead{}, unseen: map[string]report.Unseen{}, claimUsers: map[string]map[string][]*owners.Object{},
	}
}

// Connect discovers the API, and reads no object yet.
func Connect(ctx context.Context, config *rest.Config, shell Shell) (*View, error) {
	config = rest.CopyConfig(config)
	// The number of workers bounds the load. Listing every type means listing the deprecated ones.
	config.QPS, config.WarningHandler, config.WarningHandlerWithContext = -1, rest.NoWarnings{}, nil
	config.Timeout = cmp.Or(config.Timeout, kube.RequestTimeout)
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	clients, err := kube.New(config, nil)
	if err != nil {
		return nil, err
	}
	v := New(shell)
	v.Client, v.reader = clients, metaclient.New(clients)
	v.Catalog, err = v.reader.Discover(ctx, nil, true)
	return v, err
}

// Type gives nil for a resource that is not served.
func (v *View) Type(resource schema.GroupResource) *owners.Type {
	for _, t := range v.Catalog.Types {
		if t.GroupResource() == resource {
			return t
		}
	}
	return nil
}

// Saw reports whether a read succeeded. Any failure but "not found" makes its source unseen.
func (v *View) Saw(source string, err error) bool {
	if err != nil && !apierrors.IsNotFound(err) {
		v.miss(source, err)
	}
	return err == nil
}

func (v *View) miss(source string, err error) {
	unseen := report.Unseen{Source: source, Error: err.Error()}
	if apierrors.IsForbidden(err) {
		unseen.Remedy = RemedyForbidden
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.unseen[source] = cmp.Or(v.unseen[source], unseen)
}

func (v *View) missFailedAPIs() {
	for api, err := range v.Catalog.Failed {
		v.unseen[api.String()] = report.Unseen{Source: api.String(), Error: fmt.Sprint("discovery failed: ", err), Remedy: remedyDiscovery}
	}
}

// Unseen lists what was needed and could not be read.
func (v *View) Unseen() []report.Unseen {
	return slices.SortedFunc(maps.Values(v.unseen), func(a, b report.Unseen) int { return cmp.Compare(a.Source, b.Source) })
}
