// Package controllercmd is the command line of swab controller.
package controllercmd

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/controller"
)

// Controller makes the command swab controller.
func Controller() *cobra.Command {
	command := &cobra.Command{
		Use: "controller", Short: "Collect by owner reference, collect pods, and drain cordoned nodes",
		Long: "Run the cluster's daemon until SIGTERM. Each of its features is off until it is switched on.\n" + cmdutil.DaemonHelp,
		Example: `  swab controller --enable-garbage-collector --dry-run
  swab controller --enable-pod-gc --delete-succeeded-after 1h --delete-failed-after 24h
  swab controller --drain-on cordon --drain-on taint:karpenter.sh/disrupted`,
		Args: cobra.NoArgs,
	}
	var flags controllerFlags
	flags.register(command.Flags())
	shared := cmdutil.AddDaemonFlags(command)
	connection := cmdutil.AddConnectionFlags(command, false)
	command.RunE = func(command *cobra.Command, _ []string) error {
		options, err := flags.complete()
		if err != nil {
			return err
		}
		config, err := connection.ToRESTConfig()
		if err != nil {
			return cmdutil.Fail(command, err)
		}
		if options.Election != nil && options.Election.Namespace == "" {
			if options.Election.Namespace, _, err = connection.ToRawKubeConfigLoader().Namespace(); err != nil {
				return cmdutil.Fail(command, fmt.Errorf("finding the namespace for the lease: %w", err))
			}
		}
		options.Endpoints, options.Log = shared.Endpoints, shared.StartLog(command)
		for _, idle := range flags.idle() {
			options.Log.Warn(idle)
		}
		// The heap is mostly the owner graph, which lasts, and Go would otherwise keep as much again in reserve.
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(50)
		}
		if err := controller.Run(command.Context(), config, options); err != nil {
			return cmdutil.Fail(command, err)
		}
		return nil
	}
	return command
}

// featureFlags are the flags of one feature of the controller.
type featureFlags interface {
	// register adds the flags, and gives the name of the one that switches the feature on.
	register(*pflag.FlagSet) string
	enabled() bool
	// complete checks the flags, and puts the feature in the options if it is on.
	complete(*controller.Options) error
}

type controllerFeature struct {
	featureFlags
	flags      *pflag.FlagSet
	switchName string
}

type controllerFlags struct {
	features []controllerFeature
	options  controller.Options
	elect    bool
	election controller.Election
}

func (f *controllerFlags) register(flags *pflag.FlagSet) {
	for _, feature := range []featureFlags{new(ownerFlags), new(podGCFlags), new(drainOnFlags)} {
		own := pflag.NewFlagSet("", pflag.ContinueOnError)
		f.features = append(f.features, controllerFeature{feature, own, feature.register(own)})
		flags.AddFlagSet(own)
	}
	flags.BoolVar(&f.options.DryRun, "dry-run", false, "log what would be done; write nothing, and take no lease")
	flags.Float32Var(&f.options.QPS, "kube-api-qps", 0, "the most requests a second for each feature, the Lease apart; 0 is no limit")
	flags.IntVar(&f.options.Burst, "kube-api-burst", 0, "how many requests may go at once under --kube-api-qps (default: that number)")
	flags.BoolVar(&f.elect, "leader-elect", true, "act only while holding a Lease, so that several replicas can run")
	flags.StringVar(&f.election.Name, "leader-elect-resource-name", "swab-controller", "the name of the Lease; Deployments with different features need different names")
	flags.StringVar(&f.election.Namespace, "leader-elect-resource-namespace", "", "the namespace of the Lease (default: the pod's, or the context's)")
	cmdutil.AddDurationFlag(flags, &f.election.Duration, "leader-elect-lease-duration", 15*time.Second,
		"how long replicas wait for a silent leader, which stops after two thirds of that")
}

func (f *controllerFlags) complete() (controller.Options, error) {
	options := f.options
	var switches []string
	for _, feature := range f.features {
		if err := feature.complete(&options); err != nil {
			return options, err
		}
		if !feature.enabled() {
			switches = append(switches, "--"+feature.switchName)
		}
	}
	switch {
	case len(switches) == len(f.features):
		return options, fmt.Errorf("nothing is enabled; give at least one of %s", strings.Join(switches, ", "))
	case !(options.QPS >= 0) || math.IsInf(float64(options.QPS), 0):
		return options, errors.New("--kube-api-qps must be a number, 0 or more")
	case options.Burst < 0:
		return options, errors.New("--kube-api-burst cannot be negative")
	case options.Burst > 0 && options.QPS == 0:
		return options, errors.New("--kube-api-burst limits nothing without --kube-api-qps")
	case !f.elect:
		return options, nil
	}
	options.Election = &f.election
	return options, f.checkElection()
}

func (f *controllerFlags) checkElection() error {
	switch e := f.election; {
	case len(validation.IsDNS1123Subdomain(e.Name)) > 0:
		return fmt.Errorf("--leader-elect-resource-name: %q is not the name of a Lease", e.Name)
	case e.Namespace != "" && len(validation.IsDNS1123Label(e.Namespace)) > 0:
		return fmt.Errorf("--leader-elect-resource-namespace: %q is not the name of a namespace", e.Namespace)
	// A Lease holds whole seconds, and rounding down would let two replicas lead.
	case e.Duration < time.Second || e.Duration%time.Second != 0:
		return errors.New("--leader-elect-lease-duration must be a whole number of seconds, 1 or more")
	}
	return nil
}

// idle names the flags that were given for a feature that is off.
func (f *controllerFlags) idle() (warnings []string) {
	for _, feature := range f.features {
		feature.flags.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed && flag.Name != feature.switchName && !feature.enabled() {
				warnings = append(warnings, fmt.Sprintf("--%s has no effect without --%s", flag.Name, feature.switchName))
			}
		})
	}
	return warnings
}
