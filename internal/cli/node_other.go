//go:build !linux

package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

func nodeCommand() *cobra.Command {
	return linuxOnly("node", "Find and remove leaks on the node that this runs on")
}

func agentCommand() *cobra.Command { return linuxOnly("agent", "Sweep this node continuously") }

func linuxOnly(name, short string) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short + " (Linux only)", Example: "  swab " + name + " --help    # on a Linux node", DisableFlagParsing: true,
		RunE: func(command *cobra.Command, _ []string) error {
			return fail(command, errors.New("'swab "+name+"' runs on a Linux node"))
		},
	}
}
