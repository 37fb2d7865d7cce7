//go:build linux

package release

import (
	"debug/elf"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
	"github.com/swab-gc/swab/test/lab/tools"
	"github.com/swab-gc/swab/test/reference"
)

func TestOutsideTheCheckout(t *testing.T) {
	labtest.SkipIfShort(t, "git, builds of swab and a lab")
	outside, tag := publish(t)

	t.Run("a module of its own passes an envtest suite", func(t *testing.T) {
		cache, err := tools.Open(t.Output())
		if err != nil {
			t.Fatal(err)
		}
		user := shell{t: t, dir: t.TempDir(), env: append(slices.Clone(outside.env), "USE_EXISTING_CLUSTER=false")}
		for variable, name := range map[string]string{"TEST_ASSET_ETCD": "etcd", "TEST_ASSET_KUBE_APISERVER": "kube-apiserver"} {
			path, err := cache.Find(t.Context(), name)
			if err != nil {
				t.Fatal(err)
			}
			user.env = append(user.env, variable+"="+path)
		}
		out := user.run(`cp "$1/test/e2e/release/testdata/suite_test.go" . && go mod init example.com/operator && go get "$2" && go test -mod=mod -count=1 -v .`,
			reference.Root(), module+"/gc@"+tag)
		if !strings.Contains(out, "--- PASS: TestANamespaceGoesWithItsContents") {
			t.Errorf("the suite did not run:\n%s", out)
		}
		if needs := user.run("cat go.mod"); strings.Contains(needs, "cri-api") || strings.Contains(needs, "cobra") || strings.Contains(needs, "netlink") {
			t.Errorf("importing gc brings in the rest of swab:\n%s", needs)
		}
	})

	t.Run("an archive and go install give a binary that sweeps", func(t *testing.T) {
		labtest.RequireNodes(t)
		user := shell{t: t, dir: outside.dir, env: outside.env}
		dist(user, tag)
		user.run(`GOBIN="$PWD/installed" go install "$1/cmd/swab@$2"`, module, tag)
		l := labtest.Start(t, lab.Options{Nodes: 1})
		// It would remove the leak by itself.
		if err := l.Nodes[0].StopKubelet(t.Context()); err != nil {
			t.Fatal(err)
		}
		for _, dir := range []string{"unpacked", "installed"} {
			binary := filepath.Join(user.dir, dir, "swab")
			expectStatic(t, binary)
			n := fixture.On(t, l, binary)
			if version := n.Sh("swab version"); !strings.HasPrefix(version, "swab version "+tag+" ") {
				t.Errorf("the %s binary says %q", dir, version)
			}
			leak := fixture.PodCgroup(fixture.NewUID())
			n.PlantCgroups(leak)
			if r := n.Sweep(); r.Code != 0 || r.Total("cgroup").Removed != 1 || n.CgroupCopies(leak) > 0 {
				t.Errorf("the %s binary left %d copies of a leaked cgroup: %+v", dir, n.CgroupCopies(leak), r.Outcome)
			}
		}
		expectPlugin(t, l, filepath.Join(user.dir, "krew/bin"))
	})
}

// dist unpacks an archive, and has krew install it. Another platform, or -trimpath, would compile every dependency again.
func dist(user shell, tag string) {
	user.run(`sed -e "s/targets: .*/targets: [linux_$3]/" -e '/flags: .-trimpath/d' -e "\$a dist: $PWD/dist" "$1/.goreleaser.yaml" >goreleaser.yaml
		make -C "$1" dist GORELEASER_CONFIG="$PWD/goreleaser.yaml" VERSION="$2"
		archive="$PWD/dist/swab_$2_linux_$3.tar.gz"
		(cd dist; sha256sum --check SHA256SUMS; grep -q spdx.json SHA256SUMS; grep -q pkg:golang/k8s.io/client-go "$archive.spdx.json")
		mkdir unpacked && tar -C unpacked -xzf "$archive" && test -s unpacked/LICENSE
		PATH="$(go -C "$1" run ./test/lab/cmd/lab tools krew):$PATH"
		KREW_ROOT="$PWD/krew" KREW_NO_UPGRADE_CHECK=1 krew install --manifest=dist/krew/swab.yaml --archive="$archive"
		ln -s kubectl-swab krew/bin/kubectl_complete-swab`, reference.Root(), tag, runtime.GOARCH)
}

func TestATagMustBeTheChartsAppVersion(t *testing.T) {
	labtest.SkipIfShort(t, "make")
	if out := (shell{t: t, dir: reference.Root()}).run("! make release VERSION=v0.0.0 GORELEASER=true 2>&1"); !strings.Contains(out, "set appVersion") {
		t.Errorf("got %s", out)
	}
}

func expectStatic(t *testing.T, binary string) {
	t.Helper()
	file, err := elf.Open(binary)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Errorf("%s needs a dynamic linker", binary)
	}
}

// expectPlugin has the real kubectl find swab where krew has put it.
func expectPlugin(t *testing.T, l *lab.Lab, dir string) {
	t.Helper()
	for line, want := range map[string]string{
		"kubectl swab drain --help":                  "  kubectl swab drain node1 --dry-run",
		"kubectl swab undrain node1":                 "there is nothing to undo",
		"kubectl __complete swab drain no":           "node1\n",
		`kubectl __complete swab why pod -n kube-sy`: "kube-system\n",
	} {
		out, err := l.Command(t.Context(), "sh", "-c", `PATH="$1:$PATH"; `+line, "sh", dir).CombinedOutput()
		if err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: %v; want %q in:\n%s", line, err, want, out)
		}
	}
}
