package lab_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

func TestControlPlane(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Audit: true})

	t.Run("a new user is refused, and the audit log has it", func(t *testing.T) {
		path, err := l.KubeconfigFor(t.Context(), "visitor")
		must(t, err)
		config, err := clientcmd.BuildConfigFromFlags("", path)
		must(t, err)
		config.Dial, config.Proxy, config.UserAgent = l.Config.Dial, l.Config.Proxy, "visitor/1"
		_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		wantError(t, err, `User "visitor" cannot list`)

		want := []lab.Request{{Verb: "list", URI: "/api/v1/nodes", UserAgent: "visitor/1", Code: 403}}
		// Requests waits only a second for the answer to be logged.
		labtest.Eventually(t, "the audit log", func() error {
			got, err := l.Requests("visitor/")
			must(t, err)
			if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(lab.Request{}, "Ended")); diff != "" {
				return fmt.Errorf("requests (-want +got):\n%s", diff)
			}
			return nil
		})
	})

	t.Run("the manager restarts with other flags", func(t *testing.T) {
		wantError(t, l.RestartManager(t.Context(), "--no-such-flag"), "unknown flag: --no-such-flag")
		must(t, l.RestartManager(t.Context(), "--controllers=garbagecollector"))
		if l.ManagerPID() == 0 {
			t.Error("the manager is not running")
		}
	})

	t.Run("objects outlive etcd and the API server", func(t *testing.T) {
		maps := l.Client.CoreV1().ConfigMaps("default")
		_, err := maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kept"}}, metav1.CreateOptions{})
		must(t, err)
		must(t, l.StopEtcd())
		must(t, l.StartEtcd(t.Context()))
		must(t, l.StopAPIServer())
		_, err = maps.Get(t.Context(), "kept", metav1.GetOptions{})
		wantError(t, err, "connection refused")
		must(t, l.StartAPIServer(t.Context()))
		_, err = maps.Get(t.Context(), "kept", metav1.GetOptions{})
		must(t, err)
	})

	t.Run("a closed lab starts nothing", func(t *testing.T) {
		must(t, l.Close())
		wantError(t, l.StartEtcd(t.Context()), "closed")
		wantError(t, l.Command(t.Context(), "true").Run(), "context canceled")
	})
}

func TestStartRefusesImpossibleOptions(t *testing.T) {
	for want, options := range map[string]lab.Options{
		"0 to 200 nodes":             {Nodes: -1},
		"nodes need the controllers": {Nodes: 1, NoControllers: true},
	} {
		_, err := lab.Start(t.Context(), options)
		wantError(t, err, want)
	}
}
