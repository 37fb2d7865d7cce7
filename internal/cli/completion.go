package cli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/metadata"

	"github.com/swab-gc/swab/internal/report"
)

// completionPatience keeps a dead cluster from freezing the shell.
const completionPatience = 5 * time.Second

func completionCommand() *cobra.Command {
	writers := map[string]func(*cobra.Command, io.Writer) error{
		"bash":       func(root *cobra.Command, out io.Writer) error { return root.GenBashCompletionV2(out, true) },
		"fish":       func(root *cobra.Command, out io.Writer) error { return root.GenFishCompletion(out, true) },
		"powershell": (*cobra.Command).GenPowerShellCompletionWithDesc,
		"zsh":        (*cobra.Command).GenZshCompletion,
	}
	shells := slices.Sorted(maps.Keys(writers))
	return &cobra.Command{
		Use: "completion SHELL", Short: "Print a completion script for " + strings.Join(shells, ", "),
		Long: "Print a script that completes swab's commands, flags, nodes and objects.\n" +
			"For the kubectl plugin, put a link to swab named " + completerName + " on PATH instead.",
		Example: `  swab completion bash >~/.local/share/bash-completion/completions/swab
  swab completion zsh >"${fpath[1]}/_swab"
  swab completion fish >~/.config/fish/completions/swab.fish`,
		ValidArgs: shells,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) != 1 || writers[args[0]] == nil {
				return fmt.Errorf("name one shell of %s", strings.Join(shells, ", "))
			}
			if err := writers[args[0]](command.Root(), command.OutOrStdout()); err != nil {
				return fail(command, err)
			}
			return nil
		},
	}
}

// completeFlag offers a flag's values.
func completeFlag(command *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

// completeNames offers the names of the objects of a cluster-scoped core type, and nothing if they cannot be read.
func completeNames(connection *genericclioptions.ConfigFlags, resource string) cobra.CompletionFunc {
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
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, completionPatience)
	defer cancel()
	return client.Resource(schema.GroupVersionResource{Version: "v1", Resource: resource}).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
}

func completeContexts(connection *genericclioptions.ConfigFlags) cobra.CompletionFunc {
	return func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		config, _ := connection.ToRawKubeConfigLoader().RawConfig()
		return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
	}
}
