package explaincmd

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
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
	r := newRunner(command)
	command.Flags().StringVarP(&output, "output", "o", "table", "table, json, yaml or dot")
	command.Flags().StringVar(&cascade, "cascade", "", "preview a delete: background, foreground or orphan")
	cmdutil.CompleteFlag(command, "cascade", "background", "foreground", "orphan")
	cmdutil.CompleteFlag(command, "output", "table", "json", "yaml", "dot")
	command.ValidArgsFunction = r.complete
	command.RunE = func(command *cobra.Command, args []string) error {
		policy, known := cascades[cascade]
		if !known {
			return fmt.Errorf("--cascade is %q: want background, foreground or orphan", cascade)
		}
		if r.format = report.Table; output != "dot" && r.format.Set(output) != nil {
			return fmt.Errorf("--output is %q: want table, json, yaml or dot", output)
		}
		target, err := parseTarget(args)
		if err != nil {
			return err
		}
		root, err := r.find(target)
		if err == nil && root.UID == "" {
			err = r.NotFound(command.Context(), root.Type, root.Namespace, root.Name)
		}
		if err != nil {
			return r.fail(target.kind, err)
		}
		switch t := tree.Build(command.Context(), r.View, root, policy); {
		case output == "dot":
			err = r.print(t.DOT())
		case r.format == report.Table:
			err = r.print(t.Lines())
		default:
			err = report.WriteExtended(command.OutOrStdout(), r.format, report.Report{Findings: slices.Values(t.Findings), Unseen: r.Unseen()}, "objects", t.Nodes)
		}
		return r.end(report.ExitClean, err)
	}
	return command
}
