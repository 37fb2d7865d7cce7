package explaincmd

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/cluster/explain/ignorefile"
	"github.com/swab-gc/swab/internal/cluster/explain/scan"
	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/report/table"
)

const markdown report.Format = "markdown"

type scanCommand struct {
	*runner
	options              scan.Options
	allNamespaces        bool
	selector, ignoreFile string
	only, skip           []string
}

// Scan makes the command swab scan.
func Scan() *cobra.Command {
	command := &cobra.Command{
		Use: "scan", Short: "List everything stuck or leaked in the cluster",
		Long: `List what is stuck or leaked in the cluster, or with -n in one namespace, by root cause. It changes nothing.

Exit codes: 0 nothing; 3 something is stuck or garbage; 1 something is unknown or unseen; 2 wrong usage.`,
		Example: `  swab scan
  swab scan -n shop --stuck-after=1m -o json
  swab scan -o markdown >report.md
  swab scan --skip=FinishedPods --ignore-file=accepted.yaml`,
		Args: cobra.NoArgs,
	}
	s := &scanCommand{runner: newRunner(command, cmdutil.Wide, cmdutil.Name, markdown)}
	flags := command.Flags()
	cmdutil.AddDurationFlag(flags, &s.options.StuckAfter, "stuck-after", 5*time.Minute, "a deletion is stuck once it has taken this long")
	flags.IntVar(&s.options.FinishedPods, "finished-pods", 100, "this many finished pods in a namespace are a finding; 0 is never")
	flags.BoolVarP(&s.allNamespaces, "all-namespaces", "A", false, "scan the whole cluster, even with -n; that is the default without -n")
	flags.StringVarP(&s.selector, "selector", "l", "", "judge only the objects that match this label `selector`")
	flags.StringSliceVar(&s.only, "only", nil, "report only findings with these `reasons`")
	flags.StringSliceVar(&s.skip, "skip", nil, "leave out findings with these `reasons`")
	flags.StringVar(&s.ignoreFile, "ignore-file", "", "accept the findings that this `file` lists")
	flags.BoolVar(&s.options.SkipForbidden, "skip-forbidden", false, "name the types that you may not read, and judge by the rest")
	var reasons []string
	for _, reason := range scan.Reasons {
		reasons = append(reasons, string(reason))
	}
	cmdutil.CompleteFlag(command, "only", reasons...)
	cmdutil.CompleteFlag(command, "skip", reasons...)
	command.RunE = func(*cobra.Command, []string) error {
		if err := s.readFlags(); err != nil {
			return err
		}
		return s.run()
	}
	return command
}

func parseReasons(flag string, names []string) (reasons []report.Reason, err error) {
	for _, name := range names {
		reasons = append(reasons, report.Reason(strings.TrimSpace(name)))
		if err := scan.CheckReason(reasons[len(reasons)-1]); err != nil {
			return nil, fmt.Errorf("--%s: %w", flag, err)
		}
	}
	return reasons, nil
}

func (s *scanCommand) readFlags() (err error) {
	if s.options.FinishedPods < 0 {
		return errors.New("--finished-pods cannot be negative")
	}
	if !s.allNamespaces {
		s.options.Namespace = *s.connection.Namespace
	}
	if s.command.Flags().Changed("only") && len(s.only) == 0 {
		return errors.New("--only names no reason")
	}
	if s.options.Only, err = parseReasons("only", s.only); err != nil {
		return err
	}
	if s.options.Skip, err = parseReasons("skip", s.skip); err != nil {
		return err
	}
	if s.selector != "" {
		if s.options.Selector, err = labels.Parse(s.selector); err != nil {
			return fmt.Errorf("--selector: %w", err)
		}
	}
	if s.ignoreFile != "" {
		if s.options.Accepted, err = ignorefile.Read(s.ignoreFile); err != nil {
			return fmt.Errorf("--ignore-file: %w", err)
		}
	}
	return nil
}

func (s *scanCommand) run() error {
	ctx, err := s.command.Context(), s.connect()
	if err != nil {
		return s.fail("api", err)
	}
	s.ForbiddenRemedy = "add --skip-forbidden to judge by the rest, or ask for get and list on it"
	missing := false
	if s.options.Namespace == "" {
		s.ForbiddenRemedy = "scan one namespace with -n, " + s.ForbiddenRemedy
	} else {
		// Whoever may not read the namespace can still scan what is in it.
		namespace, err := s.Get(ctx, s.Type(view.Namespaces), "", s.options.Namespace)
		missing = namespace == nil && err == nil
	}
	result := scan.Run(ctx, s.View, s.options)
	// A mistyped namespace must not scan as clean.
	if missing && result.Objects == 0 {
		return s.fail("namespace", s.NotFound(ctx, s.Type(view.Namespaces), "", s.options.Namespace))
	}
	for _, a := range s.options.Accepted {
		if a.Expired(s.Now) {
			cmdutil.Warn(s.command, fmt.Sprintf("the entry for %s in %s expired on %s", strings.TrimSpace(string(a.Reason)+" "+a.Name), s.ignoreFile, a.Expires.Format(time.DateOnly)))
		}
	}
	lines, skipped := result.Lines(), []string{}
	// A scan that has seen nothing must not pass.
	if s.options.SkipForbidden && result.Objects > 0 {
		if skipped = s.SkipForbidden(); len(skipped) > 0 {
			lines = slices.Insert(lines, len(lines)-1, "Skipped, because you may not read them: "+strings.Join(skipped, ", ")+".")
			if s.output.RowsOnly() {
				cmdutil.Warn(s.command, lines[len(lines)-2])
			}
		}
	}
	printed := resultOf(result.Findings, s.Unseen(), result.Totals(), lines,
		report.ListOf("nodeTotals", result.Fleet.Totals), report.ValueOf("tooYoung", result.TooYoung), report.ListOf("skipped", skipped))
	if s.output.Format == markdown {
		printed.Text = func(table.Style) string { return result.Markdown(s.options, skipped) }
	}
	return s.finish(result.Findings, printed)
}
