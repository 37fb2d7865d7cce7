package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/report"
)

func addOutputFlag(command *cobra.Command, format *report.Format) {
	*format = report.Table
	command.Flags().VarP(format, "output", "o", "table, json or yaml")
	completeFlag(command, "output", "table", "json", "yaml")
}

// finish prints a report, says on stderr what it could not see, and ends the command with its exit code.
func finish(command *cobra.Command, r report.Report, format report.Format) error {
	err := r.Write(command.OutOrStdout(), format)
	sayUnseen(command, r.Unseen)
	if err != nil {
		return fail(command, fmt.Errorf("writing the report: %w", err))
	}
	return exitCode(r.ExitCode())
}

func sayUnseen(command *cobra.Command, all []report.Unseen) {
	for _, unseen := range all {
		fmt.Fprintf(command.ErrOrStderr(), "swab: %s: %s\n", report.Printable(unseen.Source), report.Printable(unseen.Error))
		if unseen.Remedy != "" {
			fmt.Fprintf(command.ErrOrStderr(), "      remedy: %s\n", report.Printable(unseen.Remedy))
		}
	}
}

// fail ends a command whose command line was fine.
func fail(command *cobra.Command, err error) error {
	fmt.Fprintf(command.ErrOrStderr(), "swab: %s\n", report.Printable(err.Error()))
	return exitCode(report.ExitFailed)
}

func warn(command *cobra.Command, message string) {
	fmt.Fprintf(command.ErrOrStderr(), "swab: warning: %s\n", report.Printable(message))
}
