package cmdutil

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/report"
)

// AddConnectionFlags gives a command kubectl's connection flags. With namespaced they include -n. A command may have a --kubeconfig of its own.
func AddConnectionFlags(command *cobra.Command, namespaced bool) *genericclioptions.ConfigFlags {
	flags := genericclioptions.NewConfigFlags(true)
	if !namespaced {
		flags.Namespace = nil
	}
	if command.Flags().Lookup("kubeconfig") != nil {
		flags.KubeConfig = nil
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

// ClusterFlags gives the connection flags that the user passed, so that a command which swab suggests goes to the same cluster.
func ClusterFlags(command *cobra.Command) []string {
	return PassedFlags(command, func(name string) bool {
		return slices.Contains([]string{"kubeconfig", "context", "cluster", "server", "user", "as", "as-uid", "as-group"}, name)
	})
}

// PassedFlags gives those of the flags on the command line that are wanted, but never a secret.
func PassedFlags(command *cobra.Command, wanted func(name string) bool) (words []string) {
	command.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			switch {
			case !wanted(flag.Name) || flag.Name == "token" || flag.Name == "password":
			case flag.NoOptDefVal != "" && value == flag.NoOptDefVal:
				words = append(words, "--"+flag.Name)
			default:
				words = append(words, "--"+flag.Name+"="+value)
			}
		}
	})
	return words
}

// CompletionTimeout keeps a dead cluster from freezing the shell.
const CompletionTimeout = 5 * time.Second

// CompleteFlag offers a flag's values.
func CompleteFlag(command *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

// CompleteNames offers the names of the objects of a cluster-scoped core type, and nothing if they cannot be read.
func CompleteNames(connection *genericclioptions.ConfigFlags, resource string) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		list, err := listNames(command.Context(), connection, resource)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		for _, item := range list.Items {
			if strings.HasPrefix(item.Name, typed) && !slices.Contains(args, item.Name) && report.Printable(item.Name) == item.Name {
				names = append(names, item.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func listNames(ctx context.Context, connection *genericclioptions.ConfigFlags, resource string) (*metav1.PartialObjectMetadataList, error) {
	config, err := connection.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	client, err := kube.New(config, nil)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, CompletionTimeout)
	defer cancel()
	return client.Metadata.Resource(schema.GroupVersionResource{Version: "v1", Resource: resource}).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
}

func completeContexts(connection *genericclioptions.ConfigFlags) cobra.CompletionFunc {
	return func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		config, _ := connection.ToRawKubeConfigLoader().RawConfig()
		return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
	}
}
