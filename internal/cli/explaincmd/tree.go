package explaincmd

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/explain/tree"
	"github.com/swab-gc/swab/internal/report"
)

var cascades = map[string]metav1.DeletionPropagation{
	"": "", "background": metav1.DeletePropagationBackground, "foreground": metav1.DeletePropagationForeground, "orphan": metav1.DeletePropagationOrphan,
}

// Tree makes the command swab tree.
func Tree() *cobra.Command {
	var cascade, output string
	command := &cobra.Command{
		Use: "tree KIND/NAME", Short: "Show owners and dependents, and what a delete would take with it",
		Long: `Show an object's owners above it and its dependents below. It changes nothing, even with --cascade.

Exit codes: 0 it could print; 1 it could not; 2 wrong usage.`,
		Example: `  swab tree deploy/web -n shop
  swab tree namespace shop --cascade=background`,
	}
	q := newInquiry(command)
	command.Flags().StringVarP(&output, "output", "o", "table", "table, json, yaml or dot")
	command.Flags().StringVar(&cascade, "cascade", "", "preview a delete: background, foreground or orphan")
	cmdutil.CompleteFlag(command, "cascade", "background", "foreground", "orphan")
	cmdutil.CompleteFlag(command, "output", "table", "json", "yaml", "dot")
	command.ValidArgsFunction = q.complete
	command.RunE = func(command *cobra.Command, args []string) error {
		policy, known := cascades[cascade]
		if !known {
			return fmt.Errorf("--cascade is %q: want background, foreground or orphan", cascade)
		}
		if q.format = report.Table; output != "dot" && q.format.Set(output) != nil {
			return fmt.Errorf("--output is %q: want table, json, yaml or dot", output)
		}
		target, err := survey.ParseTarget(args)
		if err != nil {
			return err
		}
		root, err := q.find(target)
		if err == nil && root.UID == "" {
			err = q.Missing(command.Context(), root.Type, root.Namespace, root.Name)
		}
		if err != nil {
			return q.giveUp(target.Kind, err)
		}
		switch t := tree.Build(command.Context(), q.View, root, policy); {
		case output == "dot":
			err = q.print(t.DOT())
		case q.format == report.Table:
			err = q.print(t.Lines())
		default:
			err = report.WriteExtended(command.OutOrStdout(), q.format, report.Report{Findings: slices.Values(t.Findings), Unseen: q.Unseen()}, "objects", t.Nodes)
		}
		return q.end(report.ExitClean, err)
	}
	return command
}
