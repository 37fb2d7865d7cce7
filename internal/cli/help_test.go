package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// everyCommand gives a command and all below it.
func everyCommand(command *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{command}
	for _, child := range command.Commands() {
		all = append(all, everyCommand(child)...)
	}
	return all
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	var out, errOut strings.Builder
	if code := RunAs(t.Context(), program, args, Streams{Out: &out, Err: &errOut}); code != 0 {
		t.Fatalf("%s %v: exit %d: %s", program, args, code, &errOut)
	}
	return out.String()
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	for _, command := range everyCommand(rootCommand()) {
		if command.Example == "" {
			t.Errorf("%s has no example", command.CommandPath())
		}
		for line := range strings.Lines(command.Example) {
			words := strings.Fields(regexp.MustCompile(`[>|#].*`).ReplaceAllString(line, ""))
			found, args, err := rootCommand().Find(words[1:])
			if err == nil && !found.DisableFlagParsing {
				if err = found.ParseFlags(args); err == nil {
					err = found.ValidateArgs(found.Flags().Args())
				}
			}
			if err != nil || !strings.HasPrefix(found.CommandPath(), command.CommandPath()) {
				t.Errorf("the example %q of %s runs %s: %v", line, command.CommandPath(), found.CommandPath(), err)
			}
		}
	}
}

func TestAsAPluginHelpSaysKubectlSwab(t *testing.T) {
	bare := regexp.MustCompile(`(?m)(^  |['"])swab `)
	for _, command := range everyCommand(rootCommand()) {
		args := append([]string{"help"}, strings.Fields(command.CommandPath())[1:]...)
		for _, program := range []string{filepath.Join("bin", "kubectl-swab"), "KUBECTL-SWAB.EXE"} {
			if help := output(t, program, args...); bare.MatchString(help) || !strings.Contains(help, "  kubectl "+command.CommandPath()) {
				t.Errorf("%s %v prints:\n%s", program, args, help)
			}
		}
		if help := output(t, "swab", args...); strings.Contains(help, "kubectl swab") {
			t.Errorf("swab %v prints:\n%s", args, help)
		}
	}
}

func TestVersion(t *testing.T) {
	var info struct{ Version, Go, Platform string }
	if err := json.Unmarshal([]byte(output(t, "swab", "version", "-o", "json")), &info); err != nil {
		t.Fatal(err)
	}
	if info.Version == "" || info.Go != runtime.Version() || info.Platform != runtime.GOOS+"/"+runtime.GOARCH {
		t.Errorf("got %+v", info)
	}
	if line, flag := output(t, "swab", "version"), output(t, "swab", "--version"); line != flag || !strings.Contains(line, info.Version) {
		t.Errorf("version prints %q, and --version %q", line, flag)
	}
}

func TestCompletion(t *testing.T) {
	kubeconfig := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(kubeconfig, []byte("{apiVersion: v1, kind: Config, contexts: [{name: staging, context: {}}]}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"undr"}, "undrain\t"},
		{[]string{"drain", "-o", ""}, "table\njson\nyaml\n"},
		{[]string{"drain", "--kubeconfig", kubeconfig, "--context", ""}, "staging\n"},
	} {
		own := output(t, "swab", append([]string{"__complete"}, c.args...)...)
		if forKubectl := output(t, "kubectl_complete-swab", c.args...); !strings.HasPrefix(own, c.want) || forKubectl != own {
			t.Errorf("%q completes to %q, and for kubectl to %q; want %q", c.args, own, forKubectl, c.want)
		}
	}
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		if script := output(t, "swab", "completion", shell); !strings.Contains(script, "__complete") {
			t.Errorf("the script for %s does not ask swab:\n%s", shell, script)
		}
	}
}
