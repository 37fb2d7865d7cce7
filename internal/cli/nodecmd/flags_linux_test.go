package nodecmd

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
)

func TestPassFlags(t *testing.T) {
	var flags passFlags
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.register(set)
	if flags.sweep.MinAge != 10*time.Minute || flags.sweep.MaxRemovals != 256 {
		t.Errorf("the defaults are %+v", flags.sweep)
	}
	if err := set.Parse([]string{"--min-age=90", "--timeout=1m", "--only=cgroup, sandbox", "--skip=cgroup"}); err != nil {
		t.Fatal(err)
	}
	if err := flags.complete(); err != nil {
		t.Fatal(err)
	}
	if flags.sweep.MinAge != 90*time.Second || flags.node.CallLimit != 20*time.Second {
		t.Errorf("got min-age %s and call limit %s", flags.sweep.MinAge, flags.node.CallLimit)
	}
	if diff := cmp.Diff([]string{"sandbox"}, flags.sweep.Kinds); diff != "" {
		t.Error(diff)
	}
}
