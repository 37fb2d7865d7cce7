package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/test/lab"
)

const instructions = `The lab is up in %s, and Ctrl-C removes it. From another terminal:

  lab run kubectl run demo --image %s
  lab on 1 crictl pods
  lab kubelet 1 stop
  lab reboot 1
  lab load 1 image.tar

Nodes see that directory too, so copy a program there to run it on one.
`

func upCommand() *cobra.Command {
	options := lab.Options{Nodes: 1, Log: os.Stderr}
	cmd := &cobra.Command{
		Use:   "up [NODES]",
		Short: "Run a lab until Ctrl-C, with one node by default",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 1 {
				if options.Nodes, err = strconv.Atoi(args[0]); err != nil {
					return fmt.Errorf("%q is not a number of nodes", args[0])
				}
			}
			return up(cmd.Context(), options)
		},
	}
	cmd.Flags().BoolVar(&options.NoControllers, "no-controllers", false, "run only etcd and the API server; needs 0 nodes")
	cmd.Flags().BoolVar(&options.Audit, "audit", false, "log every request to audit.log in the lab's directory")
	return cmd
}

func up(ctx context.Context, options lab.Options) error {
	l, err := lab.Start(ctx, options)
	if err != nil {
		return err
	}
	if err = serve(ctx, l); err == nil {
		fmt.Printf(instructions, l.Dir, lab.Image)
		<-ctx.Done()
	}
	return errors.Join(err, l.Close())
}

func cleanCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "clean",
		Short: "Remove what killed labs left",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			removed, err := lab.Clean()
			for _, dir := range removed {
				fmt.Println("removed", dir)
			}
			return err
		},
	}
}
