// Package explaincmd is the command line of swab why, tree and scan.
package explaincmd

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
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
  swab why -f restored.yaml`,
	}
	q := newInquiry(command)
	cmdutil.AddOutputFlag(command, &q.format)
	command.Flags().StringVarP(&file, "filename", "f", "", "say whether the object in this file would be collected once created")
	command.ValidArgsFunction = q.complete
	command.RunE = func(command *cobra.Command, args []string) error {
		if file != "" && len(args) == 0 {
			return q.whyManifest(file)
		}
		target, err := survey.ParseTarget(args)
		if err != nil {
			return err
		} else if file != "" {
			return errors.New("give an object or --filename, not both")
		}
		o, err := q.find(target)
		if err != nil {
			return q.giveUp(target.Kind, err)
		} else if o.UID != "" {
			return q.answer(why.Explain(command.Context(), q.View, o))
		}
		if answers := why.ExplainGone(command.Context(), q.View, o); len(answers) > 0 {
			return q.answer(answers)
		}
		return q.giveUp(target.Kind, &report.BlindError{
			Source: target.Kind, Err: q.Missing(command.Context(), o.Type, o.Namespace, o.Name),
			Remedy: "if it vanished after a restore, give its manifest to swab why -f",
		})
	}
	return command
}

func (q *inquiry) answer(answers []why.Answer) error {
	return conclude(q, answers, func(a why.Answer) report.Finding { return a.Finding }, why.Lines(answers))
}

func (q *inquiry) whyManifest(file string) error {
	manifest, err := readManifest(file)
	if err != nil {
		return fmt.Errorf("--filename: %w", err)
	}
	if err := q.connect(); err != nil {
		return q.giveUp("api", err)
	}
	t, namespace, err := q.locate(manifest.GroupVersionKind().GroupKind().String())
	if err != nil {
		return q.giveUp(manifest.Kind, err)
	}
	if manifest.DeletionTimestamp = nil; manifest.Namespace == "" || !t.Namespaced {
		manifest.Namespace = namespace
	}
	return q.answer(why.ExplainManifest(q.command.Context(), q.View, owners.ObjectOf(t, &manifest.ObjectMeta), file))
}

func readManifest(file string) (manifest metav1.PartialObjectMetadata, err error) {
	content, err := os.Open(file)
	if err != nil {
		return manifest, err
	}
	defer content.Close()
	decoder := yaml.NewYAMLOrJSONDecoder(content, 4096)
	if err = decoder.Decode(&manifest); err == nil && (manifest.Kind == "" || manifest.Name == "" || !errors.Is(decoder.Decode(&struct{}{}), io.EOF)) {
		err = fmt.Errorf("%s must hold one object, with a kind and a name", file)
	}
	return manifest, err
}
