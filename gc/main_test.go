package gc_test

import (
	"context"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
	"github.com/swab-gc/swab/test/lab/tools"
)

func TestMain(m *testing.M) {
	lab.Init()
	flag.Parse()
	if testing.Short() {
		skipExample()
	} else {
		prepareEnvtest()
	}
	m.Run()
}

// skipExample adds the example to -skip, since an example cannot skip itself.
func skipExample() {
	labtest.ReportShortSkip("a lab's control plane")
	skip := flag.Lookup("test.skip").Value
	check(skip.Set(strings.TrimPrefix(skip.String()+"|^Example$", "|")))
}

// prepareEnvtest gives the example the lab's programs, and time enough for a busy machine.
func prepareEnvtest() {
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
}
