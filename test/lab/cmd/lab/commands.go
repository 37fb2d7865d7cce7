package main

import (
	"path/filepath"

	"github.com/spf13/cobra"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run CMD...",
		Short: "Run a command where the API server is reachable, as its administrator",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return send(cmd.Context(), Request{Verb: "run", Args: args})
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func onCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "on NODE CMD...",
		Short: "Run a command on a node, as root",
		Args:  cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return send(cmd.Context(), Request{Verb: "on", Node: args[0], Args: args[1:]})
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func kubeletCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "kubelet NODE stop|start",
		Short: "Stop or start a node's kubelet",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return send(cmd.Context(), Request{Verb: "kubelet " + args[1], Node: args[0]})
		},
	}
}

func rebootCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reboot NODE",
		Short: "Cut a node's power and start it again with its disk",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return send(cmd.Context(), Request{Verb: "reboot", Node: args[0]})
		},
	}
}

func loadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "load NODE TAR",
		Short: "Import an image archive on a node",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			tar, err := filepath.Abs(args[1])
			if err != nil {
				return err
			}
			return send(cmd.Context(), Request{Verb: "load", Node: args[0], Args: []string{tar}})
		},
	}
}
