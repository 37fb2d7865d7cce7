//go:build !linux

// Package nodecmd is the command line of swab node and swab agent.
package nodecmd

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
)

// Node makes the command swab node.
func Node() *cobra.Command {
	return linuxOnly("node", "Find and remove leaks on the node that this runs on")
}

// Agent makes the command swab agent.
func Agent() *cobra.Command { return linuxOnly("agent", "Sweep this node continuously") }

func linuxOnly(name, short string) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short + " (Linux only)", Example: "  swab " + name + " --help    # on a Linux node", DisableFlagParsing: true,
		RunE: func(command *cobra.Command, _ []string) error {
			return cmdutil.Fail(command, errors.New("'swab "+name+"' runs on a Linux node"))
		},
	}
}
