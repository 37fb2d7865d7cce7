package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
)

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
				return cmdutil.Fail(command, err)
			}
			return nil
		},
	}
}
