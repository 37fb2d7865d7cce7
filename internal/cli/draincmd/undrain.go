package draincmd

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/drain/plan"
)

// Undrain makes the command swab undrain.
func Undrain() *cobra.Command {
	var f drainFlags
	var allTaints bool
	command := &cobra.Command{
		Use: "undrain NODE...", Short: "Undo what drain did to nodes, and only that",
		Long: `Remove the taint that a drain has set, and the cordon if 'swab drain' set that too.

Exit codes: 0 done; 1 it failed; 2 wrong usage.`,
		Example: `  swab undrain node1
  swab undrain -l pool=old`,
		RunE: func(command *cobra.Command, args []string) error {
			nodes, err := f.connect(command, args)
			if err != nil {
				return err
			}
			var result plan.Result
			if allTaints {
				result = f.drainer.RemoveAllTaints(command.Context())
			} else {
				result = f.drainer.Undrain(command.Context(), nodes...)
			}
			return f.finish(command, result, undrainSummary(result))
		},
	}
	f.register(command)
	f.registerNodes(command)
	command.Flags().BoolVar(&allTaints, "all-taints", false, "remove the taint from every node, and leave all cordons")
	someNodes := command.Args
	command.Args = func(command *cobra.Command, args []string) error {
		if !allTaints {
			return someNodes(command, args)
		}
		if len(args) > 0 || command.Flags().Changed("selector") {
			return errors.New("--all-taints takes every node; give no names and no --selector")
		}
		return nil
	}
	return command
}
