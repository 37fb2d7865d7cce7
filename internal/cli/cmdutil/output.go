package cmdutil

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/report"
)

// AddOutputFlag adds -o.
func AddOutputFlag(command *cobra.Command, format *report.Format) {
	*format = report.Table
	command.Flags().VarP(format, "output", "o", "table, json or yaml")
	CompleteFlag(command, "output", "table", "json", "yaml")
}

// Finish prints a report, says on stderr what it could not see, and ends the command with its exit code.
func Finish(command *cobra.Command, r report.Report, format report.Format) error {
	err := r.Write(command.OutOrStdout(), format)
	PrintUnseen(command, r.Unseen)
	if err != nil {
		return Fail(command, fmt.Errorf("writing the report: %w", err))
	}
	return ExitCode(r.ExitCode())
}

// PrintUnseen says on stderr what could not be read.
func PrintUnseen(command *cobra.Command, all []report.Unseen) {
	for _, unseen := range all {
		fmt.Fprintf(command.ErrOrStderr(), "swab: %s: %s\n", report.Printable(unseen.Source), report.Printable(unseen.Error))
		if unseen.Remedy != "" {
			fmt.Fprintf(command.ErrOrStderr(), "      remedy: %s\n", report.Printable(unseen.Remedy))
		}
	}
}

// Fail ends a command whose command line was fine.
func Fail(command *cobra.Command, err error) error {
	fmt.Fprintf(command.ErrOrStderr(), "swab: %s\n", report.Printable(err.Error()))
	return ExitCode(report.ExitFailed)
}

// Warn prints a warning on stderr.
func Warn(command *cobra.Command, message string) {
	fmt.Fprintf(command.ErrOrStderr(), "swab: warning: %s\n", report.Printable(message))
}
