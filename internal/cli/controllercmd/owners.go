package controllercmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/swab-gc/swab/gc"
	"github.com/swab-gc/swab/internal/controller"
)

type ownerFlags struct {
	on      bool
	ignore  []string
	options gc.Options
}

func (f *ownerFlags) register(flags *pflag.FlagSet) string {
	const switchName = "enable-garbage-collector"
	flags.BoolVar(&f.on, switchName, false, "collect objects whose owners are gone")
	flags.IntVar(&f.options.Workers, "concurrent-gc-syncs", gc.DefaultWorkers, "how many objects are collected at once")
	flags.StringSliceVar(&f.ignore, "ignore-resources", nil, "types never to watch or collect, as secrets, widgets.example.com or *.example.com")
	flags.BoolVar(&f.options.CollectUnservedReferences, "collect-unserved-references", false, "also collect objects whose owner's API is no longer served")
	return switchName
}

func (f *ownerFlags) enabled() bool { return f.on }

func (f *ownerFlags) complete(options *controller.Options) error {
	if f.options.Workers < 1 {
		return errors.New("--concurrent-gc-syncs must be 1 or more")
	}
	for _, name := range f.ignore {
		name = strings.TrimSpace(name)
		if len(validation.IsDNS1123Subdomain(strings.TrimPrefix(name, "*."))) > 0 {
			return fmt.Errorf("--ignore-resources: %q is not a resource; want its plural in lower case and its group, as in deployments.apps", name)
		}
		f.options.IgnoreResources = append(f.options.IgnoreResources, schema.ParseGroupResource(name))
	}
	if f.on {
		options.Owners = &f.options
	}
	return nil
}
