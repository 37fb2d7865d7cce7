// Command typecheck takes a GOOS and patterns of packages, and shows that those and their tests compile for that system.
// go vet would compile every dependency for that system first, which takes minutes. This only reads their declarations.
package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// listed is a package as go list describes it.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	Module          *struct{ Main bool }
}

type importer func(path string) (*types.Package, error)

func (i importer) Import(path string) (*types.Package, error) { return i(path) }

func main() {
	if err := check(context.Background(), os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintf(os.Stderr, "for %s:\n%v\n", os.Args[1], err)
		os.Exit(1)
	}
}

func check(ctx context.Context, goos string, patterns []string) error {
	list := exec.CommandContext(ctx, "go", append([]string{"list", "-deps", "-test", "-json=ImportPath,Dir,GoFiles,ImportMap,Module"}, patterns...)...)
	list.Env, list.Stderr = append(os.Environ(), "GOOS="+goos, "CGO_ENABLED=0"), os.Stderr
	out, err := list.Output()
	if err != nil {
		return err
	}
	var mistakes []error
	files, checked := token.NewFileSet(), map[string]*types.Package{"unsafe": types.Unsafe}
	// go list gives each package after those that it imports.
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			return err
		}
		if p.ImportPath == "unsafe" || strings.HasSuffix(p.ImportPath, ".test") {
			continue
		}
		var syntax []*ast.File
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
			if err != nil {
				return err
			}
			syntax = append(syntax, file)
		}
		config := types.Config{
			IgnoreFuncBodies: p.Module == nil || !p.Module.Main,
			Importer:         importer(func(path string) (*types.Package, error) { return checked[cmp.Or(p.ImportMap[path], path)], nil }),
			Error:            func(err error) { mistakes = append(mistakes, err) },
		}
		checked[p.ImportPath], _ = config.Check(p.ImportPath, files, syntax, nil) // Error has had each mistake.
	}
	return errors.Join(mistakes...)
}
