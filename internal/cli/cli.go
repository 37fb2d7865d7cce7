// Package cli is swab's command line: flags in, findings out.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/cli/controllercmd"
	"github.com/swab-gc/swab/internal/cli/draincmd"
	"github.com/swab-gc/swab/internal/cli/explaincmd"
	"github.com/swab-gc/swab/internal/cli/nodecmd"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/report/table"
	"github.com/swab-gc/swab/internal/version"
)

// Streams is where a command writes: results to Out, everything else to Err.
type Streams struct {
	Out, Err io.Writer
}

// Run runs one command line and gives its exit code.
func Run(ctx context.Context, args []string, streams Streams) int {
	return RunAs(ctx, "swab", args, streams)
}

// RunAs is Run for a binary of any name, such as kubectl-swab.
func RunAs(ctx context.Context, program string, args []string, streams Streams) int {
	// What client-go logs by itself repeats errors that it also returns.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))

	root := rootCommand()
	root.SetArgs(adoptName(root, program, args))
	root.SetOut(streams.Out)
	root.SetErr(streams.Err)

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return report.ExitClean
	}
	if code, ok := errors.AsType[cmdutil.ExitCode](err); ok {
		return int(code)
	}
	// A command that got as far as its work ends with an cmdutil.ExitCode. All else is about the command line.
	fmt.Fprintf(streams.Err, "swab: %s\nSee '%s --help'.\n", report.Printable(err.Error()), command.CommandPath())
	return report.ExitUsage
}

func rootCommand() *cobra.Command {
	root := cmdutil.Group("swab", "Remove what Kubernetes leaves behind, and say why the rest is still there", `  swab scan
  swab why namespace/shop
  swab drain node1 --dry-run
  swab node scan`)
	root.SilenceErrors, root.SilenceUsage, root.Version = true, true, version.Get().String()
	// -v is verbosity to users of kubectl, so cobra must not take it.
	root.Flags().Bool("version", false, "print swab's version")
	root.AddCommand(nodecmd.Node(), nodecmd.Agent(), controllercmd.Controller(), draincmd.Drain(), draincmd.Drained(), draincmd.Undrain())
	root.AddCommand(explaincmd.Why(), explaincmd.Tree(), explaincmd.Scan(), explaincmd.Fix(), versionCommand(), completionCommand())
	return root
}

// kubectl finds a plugin, and the program that completes its arguments, by these names.
const (
	pluginName    = "kubectl-swab"
	completerName = "kubectl_complete-swab"
)

// adoptName makes swab behave as the file that it was started from is named, and gives the arguments to run.
func adoptName(root *cobra.Command, program string, args []string) []string {
	switch strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe") {
	case pluginName:
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl swab"}
		asPlugin(root)
	case completerName:
		return append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	return args
}

// commandInHelp finds swab at the start of an example or of a quoted command.
var commandInHelp = regexp.MustCompile(`(?m)(^  |')swab `)

func asPlugin(command *cobra.Command) {
	for _, text := range []*string{&command.Long, &command.Example} {
		*text = commandInHelp.ReplaceAllString(*text, "${1}kubectl swab ")
	}
	for _, child := range command.Commands() {
		asPlugin(child)
	}
}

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

func versionCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "version", Short: "Print swab's version",
		Example: `  swab version
  swab version -o json`,
		Args: cobra.NoArgs,
	}
	output := cmdutil.AddOutputFlags(command)
	command.RunE = func(*cobra.Command, []string) error {
		info := version.Get()
		return cmdutil.End(command, output.Print(cmdutil.Result{
			Text: func(table.Style) string { return fmt.Sprintln("swab version", info) },
			Document: func(w io.Writer, format report.Format) error {
				if format == report.JSON { // Scripts read it as one line.
					return json.NewEncoder(w).Encode(info)
				}
				return report.WriteValue(w, format, info)
			},
		}), nil, report.ExitClean)
	}
	return command
}
