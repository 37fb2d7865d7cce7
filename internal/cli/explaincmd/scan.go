package explaincmd

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/cluster/explain/scan"
	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/report"
)

// Scan makes the command swab scan.
func Scan() *cobra.Command {
	var options scan.Options
	command := &cobra.Command{
		Use: "scan", Short: "List everything stuck or leaked in the cluster",
		Long: `List what is stuck or leaked in the cluster, or with -n in one namespace, by root cause. It changes nothing.

Exit codes: 0 nothing; 3 something is stuck or garbage; 1 something is unknown or unseen; 2 wrong usage.`,
		Example: `  swab scan
  swab scan -n shop --stuck-after=1m -o json`,
		Args: cobra.NoArgs,
	}
	q := newInquiry(command)
	cmdutil.AddOutputFlag(command, &q.format)
	cmdutil.AddDurationFlag(command.Flags(), &options.StuckAfter, "stuck-after", 5*time.Minute, "a deletion is stuck once it has taken this long")
	command.Flags().IntVar(&options.Pile, "finished-pods", 100, "this many finished pods in a namespace are a finding; 0 is never")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if options.Pile < 0 {
			return errors.New("--finished-pods cannot be negative")
		}
		ctx, err := command.Context(), q.connect()
		if err != nil {
			return q.giveUp("api", err)
		}
		// A mistyped namespace must not scan as clean. Whoever may not read it can still scan what is in it.
		if options.Namespace = *q.connection.Namespace; options.Namespace != "" {
			if namespace, err := q.Get(ctx, q.Type(survey.Namespaces), "", options.Namespace); namespace == nil && err == nil {
				return q.giveUp("namespace", q.Missing(ctx, q.Type(survey.Namespaces), "", options.Namespace))
			}
		}
		result := scan.Run(ctx, q.View, options)
		return conclude(q, result.Findings, func(f *scan.Finding) report.Finding { return f.Finding }, result.Lines(), result.Totals()...)
	}
	return command
}
