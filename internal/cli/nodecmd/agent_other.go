//go:build !linux

package nodecmd

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
)

// Agent makes the command swab agent.
func Agent() *cobra.Command {
	return &cobra.Command{
		Use: "agent", Short: "Sweep this node continuously (Linux only)", Example: "  swab agent --help    # on a Linux node", DisableFlagParsing: true,
		RunE: func(command *cobra.Command, _ []string) error {
			return cmdutil.Fail(command, errors.New("'swab agent' runs on a Linux node"))
		},
	}
}
