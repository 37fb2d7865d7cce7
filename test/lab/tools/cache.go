package tools

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/swab-gc/swab/test/lab/internal/flock"
)

// completeMark is written last. Conda prefixes cannot be renamed into place, so a folder counts
// only once it has this file.
const completeMark = ".complete"

// A source fills one folder of the cache.
type source struct {
	folder   string
	fetchers []string // it needs one of these programs
	// takes is the usual time on two cores.
	takes    time.Duration
	compiles bool
	fill     func(ctx context.Context, job job) error
}

func (s source) fetcher() string {
	for _, name := range s.fetchers {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

func (c *Cache) complete(s source) bool {
	_, err := os.Stat(filepath.Join(c.Dir, s.folder, completeMark))
	return err == nil
}

func (c *Cache) cached(s source, name string) string {
	if !c.complete(s) {
		return ""
	}
	for _, dir := range []string{"bin", "usr/bin", "lib/cni"} {
		if path, err := exec.LookPath(filepath.Join(c.Dir, s.folder, dir, name)); err == nil {
			return path
		}
	}
	return ""
}

func (c *Cache) fetch(ctx context.Context, s source) error {
	if err := os.MkdirAll(c.Dir, 0o755); err != nil {
		return err
	}
	dir := filepath.Join(c.Dir, s.folder)
	lock, err := flock.Wait(ctx, dir+".lock")
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if c.complete(s) {
		return nil
	}
	defer c.announce(s)()
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := s.fill(ctx, job{dir: dir, fetcher: s.fetcher(), lock: lock}); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, completeMark), nil, 0o644)
}

// A job is one attempt to fill dir, which does not exist yet.
type job struct {
	dir     string
	fetcher string
	env     []string
	workDir string
	lock    *os.File
}

func (j job) run(ctx context.Context, name string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env, cmd.Dir = append(os.Environ(), j.env...), j.workDir
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	// A fetcher that outlives this process must keep the next one out of the folder.
	cmd.ExtraFiles = []*os.File{j.lock}
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, &stdout, &stderr)
	}
	return strings.TrimSpace(stdout.String()), nil
}
