package cmdutil

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
)

// AddConnectionFlags gives a command kubectl's connection flags. Only one that works within a namespace gets -n.
func AddConnectionFlags(command *cobra.Command, namespaced bool) *genericclioptions.ConfigFlags {
	flags := genericclioptions.NewConfigFlags(true)
	if !namespaced {
		flags.Namespace = nil
	}
	flags.WrapConfigFn = func(config *rest.Config) *rest.Config {
		config.UserAgent = "swab"
		return config
	}
	flags.AddFlags(command.Flags())
	cobra.CheckErr(command.RegisterFlagCompletionFunc("context", completeContexts(flags)))
	if namespaced {
		cobra.CheckErr(command.RegisterFlagCompletionFunc("namespace", CompleteNames(flags, "namespaces")))
	}
	return flags
}
