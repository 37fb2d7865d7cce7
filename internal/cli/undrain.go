package cli

import "github.com/spf13/cobra"

func undrainCommand() *cobra.Command {
	var f drainFlags
	command := &cobra.Command{
		Use: "undrain NODE...", Short: "Undo what drain did to nodes, and only that",
		Long: `Remove the taint that a drain has set, and the cordon if 'swab drain' set that too.

Exit codes: 0 done; 1 it failed; 2 wrong usage.`,
		Example: `  swab undrain node1
  swab undrain -l pool=old`,
		RunE: func(command *cobra.Command, args []string) error {
			drainer, nodes, err := f.connect(command, args)
			if err != nil {
				return err
			}
			result := drainer.Undrain(command.Context(), nodes...)
			return f.finish(command, result, undrainSummary(result))
		},
	}
	f.register(command)
	f.registerNodes(command)
	return command
}
