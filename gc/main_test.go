package gc_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/tools"
)

func TestMain(m *testing.M) {
	lab.Init()
	// The example's envtest gets the lab's programs, and time enough for a busy machine.
	box, err := tools.Open(os.Stderr)
	check(err)
	for _, name := range []string{"etcd", "kube-apiserver"} {
		path, err := box.Find(context.Background(), name)
		check(err)
		check(os.Setenv("TEST_ASSET_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_")), path))
	}
	check(os.Setenv("KUBEBUILDER_CONTROLPLANE_START_TIMEOUT", "3m"))
	check(os.Setenv("KUBEBUILDER_CONTROLPLANE_STOP_TIMEOUT", "3m"))
	check(os.Unsetenv("USE_EXISTING_CLUSTER"))
	m.Run()
}
