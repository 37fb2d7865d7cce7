//go:build unix

package tools_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/swab-gc/swab/test/lab/tools"
)

// Stand-ins for the fetchers. Each gets its target folder as its fifth or fourth argument.
const (
	conda        = `PATH=/usr/bin:/bin; echo "$@" >>"$0.calls"; mkdir -p "$5/bin"; cp "$0" "$5/bin/kube-apiserver"`
	setupEnvtest = `PATH=/usr/bin:/bin; mkdir -p "$4/k8s"; cp "$0" "$4/k8s/kube-apiserver"; chmod 555 "$4/k8s"; echo "$4/k8s"`
)

// emptyMachine returns a cache and the only directory on PATH, both empty.
func emptyMachine(t *testing.T) (cache *tools.Cache, path string) {
	t.Helper()
	path = t.TempDir()
	t.Setenv("PATH", path)
	t.Setenv("SWAB_TOOLS", t.TempDir())
	t.Setenv("KUBEBUILDER_ASSETS", "")
	for _, choice := range []string{"SWAB_LAB_CONTAINERD", "SWAB_LAB_ETCD", "SWAB_LAB_KUBERNETES"} {
		t.Setenv(choice, "")
	}
	cache, err := tools.Open(io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	return cache, path
}

func install(t *testing.T, dir, name, script string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantPath(t *testing.T, cache *tools.Cache, name, want string) {
	t.Helper()
	if got, err := cache.Find(t.Context(), name); got != want || err != nil {
		t.Errorf("Find(%s) = %q, %v; want %q", name, got, err, want)
	}
}

func wantError(t *testing.T, cache *tools.Cache, name, want string) {
	t.Helper()
	if got, err := cache.Find(t.Context(), name); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("Find(%s) = %q, %v; want an error with %q", name, got, err, want)
	}
}

func TestLookUpOrder(t *testing.T) {
	cache, path := emptyMachine(t)
	wantError(t, cache, "kube-apiserver", "kube-apiserver is missing: put it on PATH, or install micromamba, mamba or conda")

	install(t, path, "setup-envtest", setupEnvtest)
	wantPath(t, cache, "kube-apiserver", filepath.Join(cache.Dir, "envtest-1.34.1/bin/kube-apiserver"))
	wantError(t, cache, "kube-scheduler", "kube-scheduler is missing")

	cache.Dir = t.TempDir()
	install(t, path, "conda", conda)
	wantPath(t, cache, "kube-apiserver", filepath.Join(cache.Dir, "kubernetes-server-1.34.3/bin/kube-apiserver"))

	assets := t.TempDir()
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	wantPath(t, cache, "kube-apiserver", install(t, assets, "kube-apiserver", ""))
	wantPath(t, cache, "kube-apiserver", install(t, path, "kube-apiserver", ""))
}

func TestInterruptedFetchIsRedone(t *testing.T) {
	cache, path := emptyMachine(t)
	install(t, path, "micromamba", conda+`; touch "$5/partial"; echo connection lost >&2; exit 1`)
	wantError(t, cache, "kube-apiserver", "connection lost")

	install(t, path, "micromamba", conda)
	wantPath(t, cache, "kube-apiserver", filepath.Join(cache.Dir, "kubernetes-server-1.34.3/bin/kube-apiserver"))
	if _, err := os.Stat(filepath.Join(cache.Dir, "kubernetes-server-1.34.3/partial")); err == nil {
		t.Error("the first attempt's files are still there")
	}
}

func TestConcurrentFindsFetchOnceFromCondaForge(t *testing.T) {
	cache, path := emptyMachine(t)
	mamba := install(t, path, "mamba", conda)
	var group errgroup.Group
	for range 4 {
		group.Go(func() error {
			_, err := cache.Find(t.Context(), "kube-apiserver")
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	want := "create --yes --quiet --prefix " + cache.Dir + "/kubernetes-server-1.34.3 --override-channels -c conda-forge kubernetes-server=1.34.3\n"
	if got, err := os.ReadFile(mamba + ".calls"); string(got) != want {
		t.Errorf("got calls %q, %v; want %q", got, err, want)
	}
}

func TestUnsuitableProgramsArePassedOver(t *testing.T) {
	cache, path := emptyMachine(t)
	install(t, path, "busybox", "")
	wantError(t, cache, "busybox", "statically linked")

	wantPath(t, cache, "etcd", install(t, path, "etcd", ""))
	t.Setenv("SWAB_LAB_ETCD", "3.4.16")
	wantError(t, cache, "etcd", "with which the lab fetches etcd 3.4.16")

	wantPath(t, cache, "containerd", install(t, path, "containerd", ""))
	t.Setenv("SWAB_LAB_CONTAINERD", "debian")
	wantError(t, cache, "containerd", "apt-get")
	t.Setenv("SWAB_LAB_CONTAINERD", "other")
	wantError(t, cache, "containerd", `set it to "debian" or unset it`)
}

func TestCRIOIsTakenFromPathAndNeverFetched(t *testing.T) {
	cache, path := emptyMachine(t)
	install(t, path, "micromamba", conda)
	for _, name := range tools.CRIO {
		wantError(t, cache, name, name+" is missing: put it on PATH, or install ")
		wantPath(t, cache, name, install(t, path, name, ""))
	}
}

func TestReadyMadeCompilesNothingAndSaysHowLongIsLeft(t *testing.T) {
	_, path := emptyMachine(t)
	var log strings.Builder
	cache, err := tools.Open(&log)
	if err != nil {
		t.Fatal(err)
	}
	install(t, path, "micromamba", conda+`; cp "$0" "$5/bin/etcd"`)
	install(t, path, "go", "echo compiled >&2; exit 1")
	wantError(t, cache, "etcd", "compiled")
	if want := "lab: compiling etcd-3.6.17 into " + cache.Dir + "; about 1m15s left\n"; !strings.HasPrefix(log.String(), want) {
		t.Errorf("got %q, want %q first", &log, want)
	}

	cache.ReadyMade = true
	cache.Expect([]string{"etcd", "kube-apiserver", "kube-scheduler", "kubelet"})
	wantPath(t, cache, "etcd", filepath.Join(cache.Dir, "etcd-3.4.16/bin/etcd"))
	if want := "lab: downloading etcd-3.4.16 into " + cache.Dir + "; 2 more to come, and about "; !strings.Contains(log.String(), want) {
		t.Errorf("got %q, want %q in it", &log, want)
	}
}
