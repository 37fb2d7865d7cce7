// Command image builds swab's container image with no container engine. "make image" runs it.
//
// It is a module of its own, so that those who import swab's library do not inherit a registry client.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

type options struct {
	source, platforms, ldflags, name, archive string
	push                                      bool
}

func main() {
	var o options
	flag.StringVar(&o.source, "source", ".", "the checkout")
	flag.StringVar(&o.platforms, "platforms", "", "the platforms, as linux/amd64,linux/arm64")
	flag.StringVar(&o.ldflags, "ldflags", "", "the linker's flags")
	flag.StringVar(&o.name, "name", "", "the image's name, as REGISTRY/swab:TAG")
	flag.StringVar(&o.archive, "archive", "", "write an OCI archive to this file")
	flag.BoolVar(&o.push, "push", false, "push the image, with the credentials of docker login or podman login")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o, os.Stderr)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

// run checks all that it can before it compiles, which takes minutes.
func run(ctx context.Context, o options, log io.Writer) error {
	if o.push == (o.archive != "") {
		return errors.New("give either -archive or -push")
	}
	// A lax parser would fill in a public registry, and the tag "latest".
	tag, err := name.NewTag(o.name, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("%q is not a full name of the form REGISTRY/swab:TAG, with a registry's host for REGISTRY: %w", o.name, err)
	}
	architectures, err := parsePlatforms(o.platforms)
	if err != nil {
		return err
	}
	index, err := buildIndex(ctx, o, architectures, log)
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if o.push {
		if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return fmt.Errorf("pushing %s: %w", tag, err)
		}
		fmt.Fprintf(log, "pushed %s@%s\n", tag, digest)
		return nil
	}
	if err := writeArchive(o.archive, tag, index); err != nil {
		return fmt.Errorf("writing %s: %w", o.archive, err)
	}
	fmt.Fprintf(log, "wrote %s@%s to %s\n", tag, digest, o.archive)
	return nil
}

func parsePlatforms(list string) (architectures []string, err error) {
	seen := map[string]bool{}
	for platform := range strings.SplitSeq(list, ",") {
		if platform != "linux/amd64" && platform != "linux/arm64" {
			return nil, fmt.Errorf("the platform %q is neither linux/amd64 nor linux/arm64", platform)
		}
		if !seen[platform] {
			architectures = append(architectures, strings.TrimPrefix(platform, "linux/"))
		}
		seen[platform] = true
	}
	return architectures, nil
}
