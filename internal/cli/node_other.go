//go:build !linux

package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

func nodeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "node", Short: "Find and remove leaks on the node that this runs on (Linux only)", DisableFlagParsing: true,
		RunE: func(command *cobra.Command, _ []string) error {
			return fail(command, errors.New("'swab node' runs on a Linux node"))
		},
	}
}
