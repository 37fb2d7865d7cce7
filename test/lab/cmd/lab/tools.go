package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/tools"
)

func toolsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "tools [NAME...]",
		Short: "Fetch programs and print their directories, joined for PATH",
		Long: `Fetch programs and print their directories, joined for PATH.

With no names it takes those of the largest lab that can run here, and says
what that leaves out. The programs that check and package swab, such as
golangci-lint, helm and goreleaser, are fetched only by name.`,
		RunE: func(cmd *cobra.Command, names []string) error {
			cache, err := tools.Open(os.Stderr)
			if err != nil {
				return err
			}
			if len(names) == 0 {
				names = usablePrograms(cache)
			}
			cache.Expect(names)
			var dirs []string
			for _, name := range names {
				path, err := cache.Find(cmd.Context(), name)
				if err != nil {
					return err
				}
				if dir := filepath.Dir(path); !slices.Contains(dirs, dir) {
					dirs = append(dirs, dir)
				}
			}
			fmt.Println(strings.Join(dirs, string(filepath.ListSeparator)))
			return nil
		},
	}
}

func usablePrograms(cache *tools.Cache) []string {
	names := tools.APIServer
	for _, part := range []struct {
		name     string
		programs []string
		missing  error
	}{
		{"the controllers", tools.Controllers, lab.CanRunControllers()},
		{"nodes", lab.NodePrograms(), lab.CanRunNodes()},
		{"kubectl", []string{"kubectl"}, cache.Check("kubectl")},
	} {
		if part.missing != nil {
			fmt.Fprintf(os.Stderr, "lab: leaving out %s: %v\n", part.name, part.missing)
			continue
		}
		names = slices.Concat(names, part.programs)
	}
	return names
}
