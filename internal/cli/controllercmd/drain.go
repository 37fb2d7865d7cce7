package controllercmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/swab-gc/swab/internal/controller"
	"github.com/swab-gc/swab/internal/drain"
	draincontroller "github.com/swab-gc/swab/internal/drain/controller"
	"github.com/swab-gc/swab/internal/drain/plan"
)

type drainOnFlags struct {
	triggers []string
	scope    string
	options  draincontroller.Options
}

func (f *drainOnFlags) register(flags *pflag.FlagSet) string {
	const switchName = "drain-on"
	flags.StringSliceVar(&f.triggers, switchName, nil, "drain nodes that have this mark: cordon or taint:KEY; can be repeated")
	flags.StringVar(&f.scope, "drain-scope", "annotated", "which pods a drain removes: annotated (those with a deletion priority) or all")
	flags.IntVar(&f.options.MaxDrains, "max-concurrent-drains", 1, "how many nodes may have pods leaving at once")
	// These keep the names that they have in swab drain, whose messages suggest them.
	flags.BoolVar(&f.options.Drain.Force, "force", false, "let a drain remove pods that no controller will replace")
	flags.BoolVar(&f.options.Drain.DeleteEmptyDirData, "delete-emptydir-data", false, "let a drain remove pods that have emptyDir volumes")
	return switchName
}

func (f *drainOnFlags) enabled() bool { return len(f.triggers) > 0 }

func (f *drainOnFlags) complete(options *controller.Options) error {
	switch {
	case f.scope != "annotated" && f.scope != "all":
		return fmt.Errorf("--drain-scope is %q; want annotated or all", f.scope)
	case f.options.MaxDrains < 1:
		return errors.New("--max-concurrent-drains must be 1 or more")
	}
	for _, text := range f.triggers {
		trigger, err := plan.ParseTrigger(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("--drain-on: %w", err)
		}
		f.options.Drain.Triggers = append(f.options.Drain.Triggers, trigger)
	}
	if f.enabled() {
		f.options.Drain.OnlyAnnotated, f.options.Drain.Self = f.scope == "annotated", drain.OwnPod()
		options.Drain = &f.options
	}
	return nil
}
