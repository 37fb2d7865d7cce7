//go:build unix

package lab_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/swab-gc/swab/test/lab/labtest"
	"github.com/swab-gc/swab/test/lab/tools"
)

func TestWithoutRoot(t *testing.T) {
	labtest.SkipIfShort(t, "a lab's control plane")
	t.Parallel()
	// Not t.TempDir, whose parent only this user can enter.
	assets, err := os.MkdirTemp("", "swab-assets-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(assets)) })
	must(t, os.Chmod(assets, 0o755))
	self, err := os.Executable()
	must(t, err)
	copyProgram(t, self, filepath.Join(assets, "owner"))

	own := func(t *testing.T, options string) (string, error) {
		cmd := exec.CommandContext(t.Context(), filepath.Join(assets, "owner"))
		cmd.Dir = assets
		cmd.Env = []string{ownerVariable + "=" + options, "KUBEBUILDER_ASSETS=" + assets, "SWAB_TOOLS=" + assets}
		if os.Geteuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		out, err := cmd.CombinedOutput()
		return strings.TrimSpace(string(out)), err
	}
	runs := func(t *testing.T, options string) {
		dir, err := own(t, options)
		if err != nil {
			t.Fatalf("%v: %s", err, dir)
		}
		must(t, gone(dir))
	}
	refuses := func(t *testing.T, options, why string) {
		if out, err := own(t, options); err == nil || !strings.Contains(out, why) {
			t.Errorf("got %q and %v, want a failure with %q", out, err, why)
		}
	}

	copyTools(t, assets, tools.APIServer)
	t.Run("there are no nodes", func(t *testing.T) { refuses(t, `{"Nodes": 1}`, "nodes need") })
	t.Run("envtest's assets give an API server only", func(t *testing.T) {
		refuses(t, `{}`, "only a lab with NoControllers can run here")
		runs(t, `{"NoControllers": true}`)
	})
	t.Run("a whole control plane runs", func(t *testing.T) {
		labtest.RequireControllers(t)
		copyTools(t, assets, tools.Controllers)
		runs(t, `{}`)
	})
}

func copyTools(t *testing.T, dir string, names []string) {
	t.Helper()
	cache, err := tools.Open(t.Output())
	must(t, err)
	for _, name := range names {
		path, err := cache.Find(t.Context(), name)
		must(t, err)
		copyProgram(t, path, filepath.Join(dir, name))
	}
}

// copyProgram uses cp: a fork here while the copy was open for writing would keep it from running.
func copyProgram(t *testing.T, from, to string) {
	t.Helper()
	must(t, exec.CommandContext(t.Context(), "cp", from, to).Run())
	must(t, os.Chmod(to, 0o755))
}
