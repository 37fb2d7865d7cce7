package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/swab-gc/swab/test/lab/internal/machine"
	"github.com/swab-gc/swab/test/lab/internal/network"
	"github.com/swab-gc/swab/test/lab/internal/vm"
	"github.com/swab-gc/swab/test/lab/tools"
)

// CanRunNodes returns nil, or why a lab on this machine can have no nodes. It fetches nothing.
func CanRunNodes() error {
	checkHardware := machine.Check
	if Virtual() {
		checkHardware = vm.Check
	}
	for _, check := range []func() error{checkNodesVariable, checkRuntimeVariable, checkHardware, network.Check, CanRunControllers} {
		if err := check(); err != nil {
			return err
		}
	}
	return canFind(NodePrograms())
}

// NodePrograms names the programs that a node runs.
func NodePrograms() []string {
	if CRIO() {
		return slices.Concat(tools.Node, tools.CRIO, []string{"crictl"})
	}
	return slices.Concat(tools.Node, tools.Containerd, []string{"crictl"})
}

// CanRunControllers returns nil, or why a lab on this machine needs Options.NoControllers.
func CanRunControllers() error { return canFind(slices.Concat(tools.APIServer, tools.Controllers)) }

func canFind(names []string) error {
	cache, err := tools.Open(io.Discard)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := cache.Check(name); err != nil {
			return err
		}
	}
	return nil
}

type programs struct {
	cache string
	paths map[string]string
	// system is the folder with a virtual node's operating system.
	system string
}

func findPrograms(ctx context.Context, options Options) (programs, error) {
	cache, err := tools.Open(options.Log)
	if err != nil {
		return programs{}, err
	}
	names := tools.APIServer
	if !options.NoControllers {
		names = slices.Concat(names, tools.Controllers)
	}
	if options.Nodes > 0 {
		names = slices.Concat(names, NodePrograms())
	}
	if cache.Check("kubectl") == nil { // The lab itself never runs it.
		names = slices.Concat(names, []string{"kubectl"})
	}
	if cache.ReadyMade = options.ReadyMade; options.ReadyMade {
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "crictl" })
	}
	cache.Expect(names)
	found := programs{cache: cache.Dir, paths: map[string]string{}}
	for _, name := range names {
		path, err := cache.Find(ctx, name)
		switch {
		case err == nil:
			if found.paths[name], err = filepath.EvalSymlinks(path); err != nil {
				return programs{}, err
			}
		case slices.Contains(tools.Controllers, name):
			return programs{}, fmt.Errorf("only a lab with NoControllers can run here: %w", err)
		case name != "kubectl":
			return programs{}, err
		}
	}
	if options.Nodes > 0 && Virtual() {
		found.system, err = cache.System(ctx)
	}
	return found, err
}

// link gathers the programs in one directory, for PATH.
func (p programs) link(dir string) error {
	errs := []error{os.Mkdir(dir, 0o755)}
	for name, path := range p.paths {
		errs = append(errs, os.Symlink(path, filepath.Join(dir, name)))
	}
	return errors.Join(errs...)
}

// hostPaths returns what a node must see of this machine to run the programs.
func (p programs) hostPaths() []string {
	paths := []string{p.cache}
	for name, path := range p.paths {
		if name == tools.CNIPlugins {
			continue // Those are copied.
		}
		if dir := filepath.Dir(path); filepath.Base(dir) == "bin" {
			// A program in a conda prefix loads its libraries from there.
			paths = append(paths, dir, filepath.Join(dir, "../lib"))
		} else {
			paths = append(paths, path) // Its directory could be one that the node needs for itself.
		}
	}
	slices.Sort(paths) // Parents come first.
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})
}
