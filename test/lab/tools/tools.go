// Package tools finds the programs that the lab runs, and fetches pinned versions of the
// missing ones into a cache folder. It installs nothing anywhere else.
package tools

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// Cache is a folder of fetched programs.
type Cache struct {
	Dir string
	// ReadyMade takes an older build in place of one that would have to be compiled, where there is one.
	ReadyMade bool

	log      io.Writer
	progress progress
}

// Open returns the cache at $SWAB_TOOLS, or else in the user's cache folder. It reports fetches to log.
func Open(log io.Writer) (*Cache, error) {
	dir := os.Getenv("SWAB_TOOLS")
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("%w: set SWAB_TOOLS to a folder for the lab's programs", err)
		}
		dir = filepath.Join(cache, "swab")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	return &Cache{Dir: dir, log: log}, nil
}

// Find returns the absolute path of a program: the one on PATH, in $KUBEBUILDER_ASSETS or in
// the cache, or else a freshly fetched one.
func (c *Cache) Find(ctx context.Context, name string) (string, error) {
	path, sources, err := c.plan(name)
	if path != "" || err != nil {
		return path, err
	}
	var failures []error
	for _, source := range sources {
		err := c.fetch(ctx, source)
		if err == nil {
			if path := c.cached(source, fileOf(name)); path != "" {
				return path, nil
			}
			err = fmt.Errorf("%s holds no %s", source.folder, name)
		}
		failures = append(failures, err)
		if ctx.Err() != nil {
			break
		}
	}
	return "", fmt.Errorf("fetch %s: %w", name, errors.Join(failures...))
}

// Check says, without fetching, whether Find has a way to get a program.
func (c *Cache) Check(name string) error {
	_, _, err := c.plan(name)
	return err
}

// plan returns the path of a program that is present, or the sources this machine can fetch it from.
func (c *Cache) plan(name string) (string, []source, error) {
	program, err := describe(name)
	if err != nil {
		return "", nil, err
	}
	if path := program.installed(name); path != "" {
		return path, nil, nil
	}
	sources := program.sources
	if c.ReadyMade {
		sources = slices.Concat(program.readyMade, sources)
	}
	var usable []source
	for _, source := range sources {
		// A ready-made lab is the same whatever else has been fetched.
		if path := c.cached(source, fileOf(name)); path != "" && (!c.ReadyMade || len(usable) == 0) {
			return path, nil, nil
		}
		if source.fetcher() != "" {
			usable = append(usable, source)
		}
	}
	if len(usable) == 0 {
		return "", nil, fmt.Errorf("%s is missing: put it on PATH, or install %s", name, program.remedy)
	}
	return "", usable, nil
}

func fileOf(name string) string { return cmp.Or(checkers[name].file, name) }

func (p program) installed(name string) string {
	if p.ignoreInstalled {
		return ""
	}
	candidates := []string{name}
	for _, dir := range append([]string{os.Getenv("KUBEBUILDER_ASSETS")}, p.usualDirs...) {
		if path, err := filepath.Abs(filepath.Join(dir, name)); err == nil && dir != "" {
			candidates = append(candidates, path)
		}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil && (!p.static || isStatic(path)) {
			return path
		}
	}
	return ""
}

func isStatic(path string) bool {
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}
