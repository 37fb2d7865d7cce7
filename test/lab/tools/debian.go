package tools

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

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
	return source{folder: "debian-" + pkg, fetchers: []string{"apt-get"}, fill: fill}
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
