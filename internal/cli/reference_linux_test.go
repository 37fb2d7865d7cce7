package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/test/reference"
)

func TestReferenceOfFlags(t *testing.T) {
	var page strings.Builder
	kubectl := &cobra.Command{}
	cmdutil.AddConnectionFlags(kubectl, true)
	// A flag that several commands share is written out for the first.
	listedUnder := map[string]string{}
	for _, command := range everyCommand(rootCommand()) {
		if command.HasSubCommands() || !command.HasAvailableFlags() || command.Hidden {
			continue
		}
		fmt.Fprintf(&page, "\n## %s\n\n%s.", command.CommandPath(), command.Short)
		connects := command.Flags().Lookup("server") != nil
		if connects {
			page.WriteString(" It takes kubectl's connection flags.")
		}
		var rows, earlier []string
		shared := map[string][]string{}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			row := flagRow(flag)
			switch first, listed := listedUnder[row]; {
			case flag.Hidden, connects && kubectl.Flags().Lookup(flag.Name) != nil && !strings.Contains(flag.Usage, "with --node"):
			case listed && flag.Name != "output":
				if !slices.Contains(earlier, first) {
					earlier = append(earlier, first)
				}
				shared[first] = append(shared[first], "`--"+flag.Name+"`")
			default:
				listedUnder[row], rows = command.CommandPath(), append(rows, row)
			}
		})
		if page.WriteString("\n"); len(rows) > 0 {
			page.WriteString("\n| Flag | Default | Meaning |\n|---|---|---|\n" + strings.Join(rows, ""))
		}
		for _, first := range earlier {
			fmt.Fprintf(&page, "\nAs for [%s](#%s): %s.\n", first, strings.ReplaceAll(first, " ", "-"), strings.Join(shared[first], ", "))
		}
	}
	reference.Check(t, "flags.md", "flags", page.String()+"\n")
}

var flagInText = regexp.MustCompile(`--[a-z][a-z-]*`)

func flagRow(flag *pflag.Flag) string {
	name := "`--" + flag.Name + "`"
	if flag.Shorthand != "" {
		name += ", `-" + flag.Shorthand + "`"
	}
	initial := "`" + flag.DefValue + "`"
	if slices.Contains([]string{"", "[]", "false"}, flag.DefValue) {
		initial = ""
	}
	_, usage := pflag.UnquoteUsage(flag)
	return reference.Row(name, initial, flagInText.ReplaceAllString(usage, "`$0`"))
}
