package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// downloadTime is a guess for one package on a fast line. Progress corrects it as downloads end.
const downloadTime = 5 * time.Second

func conda(pkg, version string) source {
	fill := func(ctx context.Context, j job) error {
		_, err := j.run(ctx, j.fetcher, "create", "--yes", "--quiet", "--prefix", j.dir,
			"--override-channels", "-c", "conda-forge", pkg+"="+version)
		return err
	}
	return source{folder: pkg + "-" + version, fetchers: []string{"micromamba", "mamba", "conda"}, takes: downloadTime, fill: fill}
}

func goInstall(name, version string, takes time.Duration, packages []string) source {
	fill := func(ctx context.Context, j job) error {
		args := []string{"install", "-tags", "no_btrfs"}
		for _, pkg := range packages {
			args = append(args, pkg+"@v"+version)
		}
		j.env = goEnv(j.dir)
		_, err := j.run(ctx, j.fetcher, args...)
		return err
	}
	return source{folder: name + "-" + version, fetchers: []string{"go"}, takes: takes, compiles: true, fill: fill}
}

func goEnv(dir string) []string {
	return []string{"CGO_ENABLED=0", "GOOS=", "GOARCH=", "GOWORK=off", "GOBIN=" + filepath.Join(dir, "bin")}
}

// etcd is built through a module of its own: go install refuses etcd's, which has replace directives, and
// conda-forge's is too old for the API server to serve lists from its cache.
func etcd() source {
	const server = "go.etcd.io/etcd/server/v3"
	const main = `package main; import ("os"; "` + server + `/etcdmain"); func main() { etcdmain.Main(os.Args) }`
	fill := func(ctx context.Context, j job) error {
		j.env, j.workDir = goEnv(j.dir), j.dir
		if err := errors.Join(os.Mkdir(j.dir, 0o755), os.WriteFile(filepath.Join(j.dir, "main.go"), []byte(main), 0o644)); err != nil {
			return err
		}
		for _, args := range [][]string{{"mod", "init", "etcd"}, {"get", server + "/etcdmain@v" + etcdVersion}, {"install", "."}} {
			if _, err := j.run(ctx, j.fetcher, args...); err != nil {
				return err
			}
		}
		return nil
	}
	return source{folder: "etcd-" + etcdVersion, fetchers: []string{"go"}, takes: 75 * time.Second, compiles: true, fill: fill}
}

// envtest has etcd, kube-apiserver and kubectl, and no controllers.
func envtest() source {
	fill := func(ctx context.Context, j job) error {
		args := []string{"use", envtestVersion, "--bin-dir", j.dir, "--print", "path"}
		if filepath.Base(j.fetcher) == "go" {
			const pkg = "sigs.k8s.io/controller-runtime/tools/setup-envtest@v" + setupEnvtestVersion
			args = append([]string{"run", pkg}, args...)
		}
		assets, err := j.run(ctx, j.fetcher, args...)
		if err != nil {
			return err
		}
		// setup-envtest makes the folder read-only, which would keep a user from deleting the cache.
		if err := os.Chmod(assets, 0o755); err != nil {
			return err
		}
		return os.Rename(assets, filepath.Join(j.dir, "bin"))
	}
	return source{folder: "envtest-" + envtestVersion, fetchers: []string{"setup-envtest", "go"}, takes: 30 * time.Second, fill: fill}
}

// privateApt keeps package lists in one folder, and skips the hooks that update the machine's own state.
const privateApt = `Dir::State::Lists "%[1]s";
Dir::Cache "%[1]s/cache";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
`

// debian unpacks a package without installing it, in the version that the machine's sources offer.
func debian(pkg string) source {
	fill := func(ctx context.Context, j job) error {
		j.workDir = filepath.Join(j.dir, "download")
		if err := os.MkdirAll(j.workDir, 0o755); err != nil {
			return err
		}
		if _, err := j.run(ctx, j.fetcher, "download", pkg); err != nil {
			// The machine's lists are missing, as in most container images, or stale.
			if err := downloadWithPrivateLists(ctx, j, pkg); err != nil {
				return err
			}
		}
		archives, err := filepath.Glob(filepath.Join(j.workDir, "*.deb"))
		if err != nil {
			return err
		}
		for _, archive := range archives {
			if _, err := j.run(ctx, "dpkg-deb", "-x", archive, j.dir); err != nil {
				return err
			}
		}
		return os.RemoveAll(j.workDir)
	}
	return source{folder: "debian-" + pkg, fetchers: []string{"apt-get"}, takes: downloadTime, fill: fill}
}

func downloadWithPrivateLists(ctx context.Context, j job, pkg string) error {
	lists, config := filepath.Join(j.workDir, "lists"), filepath.Join(j.workDir, "apt.conf")
	for _, dir := range []string{"partial", "cache"} {
		if err := os.MkdirAll(filepath.Join(lists, dir), 0o755); err != nil {
			return err
		}
	}
	if err := os.WriteFile(config, fmt.Appendf(nil, privateApt, lists), 0o644); err != nil {
		return err
	}
	// One broken source fails the update, and the others may still have the package.
	_, updateErr := j.run(ctx, j.fetcher, "-c", config, "update")
	_, err := j.run(ctx, j.fetcher, "-c", config, "download", pkg)
	if err != nil && updateErr != nil {
		return updateErr
	}
	return err
}
