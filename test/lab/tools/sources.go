package tools

import (
	"context"
	"os"
	"path/filepath"
)

func conda(pkg, version string) source {
	fill := func(ctx context.Context, j job) error {
		_, err := j.run(ctx, j.fetcher, "create", "--yes", "--quiet", "--prefix", j.dir,
			"--override-channels", "-c", "conda-forge", pkg+"="+version)
		return err
	}
	return source{folder: pkg + "-" + version, fetchers: []string{"micromamba", "mamba", "conda"}, fill: fill}
}

func goInstall(name, version string, packages []string) source {
	fill := func(ctx context.Context, j job) error {
		args := []string{"install", "-tags", "no_btrfs"}
		for _, pkg := range packages {
			args = append(args, pkg+"@v"+version)
		}
		j.env = []string{"CGO_ENABLED=0", "GOOS=", "GOARCH=", "GOBIN=" + filepath.Join(j.dir, "bin")}
		_, err := j.run(ctx, j.fetcher, args...)
		return err
	}
	return source{folder: name + "-" + version, fetchers: []string{"go"}, fill: fill}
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
	return source{folder: "envtest-" + envtestVersion, fetchers: []string{"setup-envtest", "go"}, fill: fill}
}
