// Package controllercmd is the command line of swab controller.
package controllercmd

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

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
