// Package cmdutil holds the flags and the endings that swab's commands share.
package cmdutil

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/report"
)

// ExitCode is the outcome of a command that has already said what there is to say.
type ExitCode int

func (c ExitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// Group makes a command that only holds others.
func Group(name, short, example string) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short, Example: example, SuggestionsMinimumDistance: 2,
		// Left to itself, cobra answers a mistyped subcommand with help and exit 0.
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if similar := command.SuggestionsFor(args[0]); len(similar) > 0 {
				return fmt.Errorf("unknown command %q; did you mean %q?", args[0], similar[0])
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
		RunE: func(command *cobra.Command, _ []string) error {
			fmt.Fprint(command.ErrOrStderr(), command.Short+"\n\n"+command.UsageString())
			return ExitCode(report.ExitUsage)
		},
	}
}
