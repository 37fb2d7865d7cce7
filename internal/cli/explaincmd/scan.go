package explaincmd

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/cluster/explain/scan"
	"github.com/swab-gc/swab/internal/cluster/explain/view"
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
	r := newRunner(command)
	cmdutil.AddOutputFlag(command, &r.format)
	cmdutil.AddDurationFlag(command.Flags(), &options.StuckAfter, "stuck-after", 5*time.Minute, "a deletion is stuck once it has taken this long")
	command.Flags().IntVar(&options.FinishedPods, "finished-pods", 100, "this many finished pods in a namespace are a finding; 0 is never")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if options.FinishedPods < 0 {
			return errors.New("--finished-pods cannot be negative")
		}
		ctx, err := command.Context(), r.connect()
		if err != nil {
			return r.fail("api", err)
		}
		// A mistyped namespace must not scan as clean. Whoever may not read it can still scan what is in it.
		if options.Namespace = *r.connection.Namespace; options.Namespace != "" {
			if namespace, err := r.Get(ctx, r.Type(view.Namespaces), "", options.Namespace); namespace == nil && err == nil {
				return r.fail("namespace", r.NotFound(ctx, r.Type(view.Namespaces), "", options.Namespace))
			}
		}
		result := scan.Run(ctx, r.View, options)
		return r.finish(result.Findings, result.Lines(), result.Totals()...)
	}
	return command
}
