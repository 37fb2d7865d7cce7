package lab_test

import (
	"testing"

	"github.com/swab-gc/swab/test/lab"
)

func TestARuntimeThatCannotRunIsRefused(t *testing.T) {
	t.Setenv("SWAB_LAB_NODES", "")
	t.Setenv("SWAB_LAB_RUNTIME", "docker")
	wantError(t, lab.CanRunNodes(), `SWAB_LAB_RUNTIME is "docker": use "containerd" or "crio"`)
	t.Setenv("SWAB_LAB_RUNTIME", "crio")
	t.Setenv("SWAB_LAB_NODES", "vm")
	wantError(t, lab.CanRunNodes(), "a virtual node can only run containerd")
}
