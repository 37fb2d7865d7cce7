package cli

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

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
