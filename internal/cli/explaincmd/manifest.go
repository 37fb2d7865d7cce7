package explaincmd

// This file is swab why -f.

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube/yamlfile"
)

const maxManifestMiB = 4

func (r *runner) whyManifests(file string) error {
	manifests, err := readManifests(file)
	if err != nil {
		return fmt.Errorf("--filename: %w", err)
	}
	if err := r.connect(); err != nil {
		return r.fail("api", err)
	}
	var source why.Manifest
	if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && len(manifests) == 1 && file != yamlfile.Stdin {
		source.File = file
	}
	var objects []*owners.Object
	for _, manifest := range manifests {
		t, namespace, err := r.locate(manifest.GroupVersionKind().GroupKind().String())
		if err != nil {
			return r.fail(manifest.Kind, err)
		}
		if manifest.DeletionTimestamp = nil; manifest.Namespace == "" || !t.Namespaced {
			manifest.Namespace = namespace
		}
		objects = append(objects, owners.ObjectOf(t, &manifest.ObjectMeta))
	}
	causes := why.ExplainManifests(r.command.Context(), r.View, objects, source)
	// A terminal shows only the first few.
	slices.SortStableFunc(causes, func(a, b *why.Cause) int { return b.Verdict.Compare(a.Verdict) })
	return r.finish(causes, resultOf(causes, r.Unseen(), nil, why.Lines(causes)))
}

func readManifests(file string) (manifests []metav1.PartialObjectMetadata, err error) {
	text, err := yamlfile.Read(file, maxManifestMiB)
	if err != nil {
		return nil, err
	}
	err = resource.NewLocalBuilder().Unstructured().Stream(bytes.NewReader(text), file).Flatten().Do().Visit(func(info *resource.Info, err error) error {
		if err != nil {
			return err
		}
		var manifest metav1.PartialObjectMetadata
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(info.Object.(*unstructured.Unstructured).Object, &manifest)
		if manifest.Name = cmp.Or(manifest.Name, manifest.GenerateName); err == nil && manifest.Name == "" {
			err = errors.New("it has no name")
		}
		if manifests = append(manifests, manifest); err != nil {
			return fmt.Errorf("%s: object %d: %w", file, len(manifests), err)
		}
		return nil
	})
	if err == nil && len(manifests) == 0 {
		err = fmt.Errorf("%s holds no object", file)
	}
	return manifests, err
}
