// Package explaincmd is the command line of swab why, tree, scan and fix.
package explaincmd

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/cluster/explain/tree"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/report/table"
)

// Why makes the command swab why.
func Why() *cobra.Command {
	var file string
	command := &cobra.Command{
		Use: "why KIND/NAME", Short: "Follow a stuck or surviving object to its root cause",
		Long: `Say why an object is still there, and the safest thing to do next. It changes nothing.

Exit codes: 0 it is meant to be there; 3 it is stuck or garbage; 1 something is unseen, or there is no such object; 2 wrong usage.`,
		Example: `  swab why namespace/shop
  swab why pvc data -n shop
  swab why node/node1
  swab why -f restored.yaml`,
	}
	r := newRunner(command, cmdutil.Wide, cmdutil.Name)
	command.Flags().StringVarP(&file, "filename", "f", "", "say whether the objects in this file, or with - in standard input, would be collected once created")
	command.ValidArgsFunction = r.complete
	command.RunE = func(command *cobra.Command, args []string) error {
		if file != "" && len(args) == 0 {
			return r.whyManifests(file)
		}
		target, err := parseTarget(args)
		if err != nil {
			return err
		} else if file != "" {
			return errors.New("give an object or --filename, not both")
		}
		o, err := r.find(target)
		if err != nil {
			return r.fail(target.kind, err)
		} else if o.UID != "" {
			return r.printCauses(o, why.Explain(command.Context(), r.View, o))
		}
		if causes := why.ExplainGone(command.Context(), r.View, o); len(causes) > 0 {
			return r.printCauses(o, causes)
		}
		return r.fail(target.kind, &report.UnseenError{
			Source: target.kind, Err: r.NotFound(command.Context(), o.Type, o.Namespace, o.Name),
			Remedy: "if it vanished after a restore, give its manifest to swab why -f",
		})
	}
	return command
}

func (r *runner) printCauses(o *owners.Object, causes []*why.Cause) error {
	lines := append(why.Lines(causes), why.Ending(r.View, o, causes)...)
	return r.finish(causes, resultOf(causes, r.Unseen(), nil, lines, report.ValueOf("fix", why.FixCommand(r.Shell, o, causes))))
}

var cascades = map[string]metav1.DeletionPropagation{
	"": "", "background": metav1.DeletePropagationBackground, "foreground": metav1.DeletePropagationForeground, "orphan": metav1.DeletePropagationOrphan,
}

const dot report.Format = "dot"

// Tree makes the command swab tree.
func Tree() *cobra.Command {
	var cascade string
	command := &cobra.Command{
		Use: "tree KIND/NAME", Short: "Show owners and dependents, and what a delete would take with it",
		Long: `Show an object's owners above it and its dependents below. It changes nothing, even with --cascade.

Exit codes: 0 it could print; 1 it could not; 2 wrong usage.`,
		Example: `  swab tree deploy/web -n shop
  swab tree namespace shop --cascade=background`,
	}
	r := newRunner(command, dot, cmdutil.Name)
	command.Flags().StringVar(&cascade, "cascade", "", "preview a delete: background, foreground or orphan")
	cmdutil.CompleteFlag(command, "cascade", "background", "foreground", "orphan")
	command.ValidArgsFunction = r.complete
	command.RunE = func(command *cobra.Command, args []string) error {
		policy, known := cascades[cascade]
		if !known {
			return fmt.Errorf("--cascade is %q: want background, foreground or orphan", cascade)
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
		return r.end(report.ExitClean, r.output.Print(r.treeResult(tree.Build(command.Context(), r.View, root, policy))))
	}
	return command
}

func (r *runner) treeResult(t *tree.Tree) cmdutil.Result {
	var objects []report.Finding
	for _, node := range t.Nodes {
		objects = append(objects, report.Finding{Kind: node.Kind, Name: path.Join(node.Namespace, node.Name)})
	}
	return cmdutil.Result{
		Named: slices.Values(objects),
		Text: func(table.Style) string {
			if r.output.Format == dot {
				return printable(t.DOT())
			}
			return printable(t.Lines())
		},
		Document: func(w io.Writer, format report.Format) error {
			return report.Report{Findings: slices.Values(t.Findings), Unseen: r.Unseen()}.WriteWith(w, format, report.ListOf("objects", t.Nodes))
		},
	}
}
