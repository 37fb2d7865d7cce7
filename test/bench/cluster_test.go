//go:build linux && bench

package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/gc"
	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

const benchUserAgent, benchNamespace = "benchmark", "bench"

// cluster is a control plane on which one collector runs at a time, unless a benchmark says otherwise.
type cluster struct {
	*lab.Lab
	b      *testing.B
	binary string
	core   corev1client.CoreV1Interface
	// maps are the ConfigMaps of a namespace that is otherwise empty.
	maps corev1client.ConfigMapInterface
}

func startCluster(b *testing.B, options lab.Options) *cluster {
	b.Helper()
	s := &cluster{b: b, binary: fixture.Static(b), Lab: labtest.Start(b, options)}
	if !options.NoControllers {
		s.stopBuiltIn()
	}
	s.core = s.connect()
	_, err := s.core.Namespaces().Create(b.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: benchNamespace}}, metav1.CreateOptions{})
	s.must(err)
	s.maps = s.core.ConfigMaps(benchNamespace)
	b.ReportMetric(0, "ns/op")
	return s
}

// connect uses client-go's choice of protocol, unless it is given one.
func (s *cluster) connect(protocols ...string) corev1client.CoreV1Interface {
	config := rest.CopyConfig(s.Config)
	config.ContentType, config.UserAgent, config.NextProtos = runtime.ContentTypeProtobuf, benchUserAgent, protocols
	client, err := corev1client.NewForConfig(config)
	s.must(err)
	return client
}

func (s *cluster) must(err error) {
	s.b.Helper()
	if err != nil {
		s.b.Fatal(err)
	}
}

// startBuiltIn runs kube-controller-manager with its collector alone.
func (s *cluster) startBuiltIn(flags ...string) {
	s.must(s.RestartManager(s.b.Context(), append(flags, "--controllers=garbage-collector-controller")...))
}

func (s *cluster) stopBuiltIn() {
	s.must(s.RestartManager(s.b.Context(), "--controllers=ttl-controller"))
}

// startSwab runs the controller with its defaults, and gives its process id.
func (s *cluster) startSwab(flags ...string) (pid int, stop func()) {
	log, err := os.Create(filepath.Join(s.b.TempDir(), "swab.log"))
	s.must(err)
	defer log.Close()
	command := s.Command(s.b.Context(), s.binary, append([]string{"controller", "--enable-garbage-collector"}, flags...)...)
	command.Stderr = log
	s.must(command.Start())
	return command.Process.Pid, func() {
		s.must(command.Process.Signal(os.Interrupt))
		if err := command.Wait(); err != nil {
			output, _ := os.ReadFile(log.Name())
			s.b.Fatalf("swab: %v: %s", err, output[max(0, len(output)-2000):])
		}
	}
}

// inParallel has as many workers as both collectors.
func (s *cluster) inParallel(count int, do func(ctx context.Context, i int) error) {
	s.b.Helper()
	group, ctx := errgroup.WithContext(s.b.Context())
	group.SetLimit(gc.DefaultWorkers)
	for i := range count {
		group.Go(func() error { return do(ctx, i) })
	}
	s.must(group.Wait())
}

func (s *cluster) create(ctx context.Context, name string, owner *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if owner != nil {
		object.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
	}
	return s.maps.Create(ctx, object, metav1.CreateOptions{})
}

// awaitCollector returns once a collector has deleted a new piece of garbage, and so has seen all that came before it.
func (s *cluster) awaitCollector() {
	ctx := s.b.Context()
	_, err := s.create(ctx, "canary", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "gone", UID: "gone"}})
	s.must(err)
	s.awaitNone("metadata.name=canary", 50*time.Millisecond)
}

func (s *cluster) awaitNone(fieldSelector string, pause time.Duration) {
	for deadline := time.Now().Add(5 * time.Minute); ; time.Sleep(pause) {
		left, err := s.maps.List(s.b.Context(), metav1.ListOptions{FieldSelector: fieldSelector, Limit: 1})
		if s.must(err); len(left.Items) == 0 {
			return
		}
		if time.Now().After(deadline) {
			s.b.Fatalf("%s was not collected", left.Items[0].Name)
		}
	}
}

// residentMiB reads a field of a process's status, after checking that the process is the one meant.
func (s *cluster) residentMiB(pid int, program, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	s.must(err)
	if !strings.HasPrefix(string(status), "Name:\t"+program) {
		s.b.Fatalf("process %d is not %s: %s", pid, program, status)
	}
	_, value, _ := strings.Cut(string(status), field+":")
	var kiB float64
	_, err = fmt.Sscan(value, &kiB)
	s.must(err)
	return kiB / 1024
}
