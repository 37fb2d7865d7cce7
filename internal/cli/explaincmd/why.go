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
	r := newRunner(command)
	cmdutil.AddOutputFlag(command, &r.format)
	command.Flags().StringVarP(&file, "filename", "f", "", "say whether the object in this file would be collected once created")
	command.ValidArgsFunction = r.complete
	command.RunE = func(command *cobra.Command, args []string) error {
		if file != "" && len(args) == 0 {
			return r.whyManifest(file)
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
			return r.printCauses(why.Explain(command.Context(), r.View, o))
		}
		if causes := why.ExplainGone(command.Context(), r.View, o); len(causes) > 0 {
			return r.printCauses(causes)
		}
		return r.fail(target.kind, &report.UnseenError{
			Source: target.kind, Err: r.NotFound(command.Context(), o.Type, o.Namespace, o.Name),
			Remedy: "if it vanished after a restore, give its manifest to swab why -f",
		})
	}
	return command
}

func (r *runner) printCauses(causes []*why.Cause) error {
	return r.finish(causes, why.Lines(causes))
}

func (r *runner) whyManifest(file string) error {
	manifest, err := readManifest(file)
	if err != nil {
		return fmt.Errorf("--filename: %w", err)
	}
	if err := r.connect(); err != nil {
		return r.fail("api", err)
	}
	t, namespace, err := r.locate(manifest.GroupVersionKind().GroupKind().String())
	if err != nil {
		return r.fail(manifest.Kind, err)
	}
	if manifest.DeletionTimestamp = nil; manifest.Namespace == "" || !t.Namespaced {
		manifest.Namespace = namespace
	}
	return r.printCauses(why.ExplainManifest(r.command.Context(), r.View, owners.ObjectOf(t, &manifest.ObjectMeta), file))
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
