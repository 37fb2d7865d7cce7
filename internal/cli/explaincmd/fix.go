package explaincmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/cluster/explain/fix"
	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/report"
)

var consentFlags = []struct{ name, usage string }{
	{why.RemoveFinalizer, "allow the removal of the finalizer of this `name`, whose clean-up then never runs"},
	{why.DeleteAPIService, "allow the deletion of the unavailable APIService of this `name`"},
	{why.DeleteWebhook, "allow the removal of the webhook of this `name`, if nothing serves it"},
	{why.Detach, "allow the removal of the VolumeAttachment of this `name`, if its node is gone or out of service"},
	{why.DeletePod, "allow the deletion of the pod of this `name`, or NAMESPACE/NAME"},
}

type fixCommand struct {
	*runner
	fixer      fix.Fixer
	apply, yes bool
}

// Fix makes the command swab fix.
func Fix() *cobra.Command {
	command := &cobra.Command{
		Use: "fix KIND/NAME", Short: "Take the steps that clear a stuck deletion",
		Long: `Show the steps that would clear what keeps an object from going, each with its risk. With --apply, take them,
safest first, until the object is gone. A step that skips someone's clean-up needs its own flag, which names what it removes.

Exit codes: 0 it is gone, or not stuck; 3 it is still there; 1 something is unseen, or has failed; 2 wrong usage.`,
		Example: `  swab fix namespace/shop
  swab fix namespace/shop --apply
  swab fix namespace/shop --apply --yes --remove-finalizer=example.com/cleanup`,
	}
	f := &fixCommand{runner: newRunner(command, cmdutil.Name)}
	flags := command.Flags()
	flags.BoolVar(&f.apply, "apply", false, "take the steps")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask; this gives none of the consents that have a flag of their own")
	flags.StringVar(&f.fixer.BackupDir, "backup-dir", "swab-backup", "save each object in this `directory` before it is changed")
	cmdutil.AddDurationFlag(flags, &f.fixer.Timeout, "timeout", 2*time.Minute, "how long to wait for the object to go after each step")
	for _, consent := range consentFlags {
		flags.StringSlice(consent.name, nil, consent.usage)
	}
	command.ValidArgsFunction = f.complete
	command.RunE = func(_ *cobra.Command, args []string) error {
		target, err := parseTarget(args)
		if err = errors.Join(err, f.readFlags()); err != nil {
			return err
		}
		return f.run(target)
	}
	return command
}

func (f *fixCommand) readFlags() error {
	for _, flag := range consentFlags {
		names, _ := f.command.Flags().GetStringSlice(flag.name) // It is registered as that.
		for _, name := range names {
			if flag.name == why.RemoveFinalizer && (name == string(corev1.FinalizerKubernetes) || name == why.InstanceCleanup) {
				return fmt.Errorf("swab never removes the finalizer %s, because what it waits for would stay in etcd; without this flag, swab fix shows what that is", name)
			}
			f.fixer.Consents = append(f.fixer.Consents, why.Consent{Flag: flag.name, Name: name})
		}
	}
	switch {
	case f.fixer.BackupDir == "":
		return errors.New("--backup-dir cannot be empty")
	case !f.apply || f.yes:
		return nil
	case !term.IsTerminal(int(os.Stdin.Fd())):
		return errors.New("--apply asks before it changes anything, and standard input is not a terminal; add --yes")
	}
	answers := bufio.NewScanner(os.Stdin)
	f.fixer.Ask = func(ctx context.Context, question []string) string { return f.ask(ctx, answers, question) }
	return nil
}

func (f *fixCommand) ask(ctx context.Context, answers *bufio.Scanner, question []string) string {
	for _, line := range question {
		fmt.Fprint(f.command.ErrOrStderr(), "\n"+report.Printable(line))
	}
	fmt.Fprint(f.command.ErrOrStderr(), " ")
	// A read from a terminal does not end at Ctrl-C.
	answer := make(chan string, 1)
	go func() { answers.Scan(); answer <- strings.TrimSpace(answers.Text()) }()
	select {
	case text := <-answer:
		return text
	case <-ctx.Done():
		return ""
	}
}

func (f *fixCommand) run(target target) (err error) {
	ctx, fixer := f.command.Context(), &f.fixer
	if fixer.Root, err = f.find(target); err != nil {
		return f.fail(target.kind, err)
	}
	if fixer.Root.UID == "" {
		// This is how a second run ends, but it may also be a mistyped name.
		cmdutil.Warn(f.command, f.NotFound(ctx, fixer.Root.Type, fixer.Root.Namespace, fixer.Root.Name).Error())
		return f.printResult(fix.Absent(f.View, fixer.Root))
	}
	f.qualifyPods()
	fixer.Writer, fixer.View = f.cluster, func(ctx context.Context) (*view.View, error) { return f.cluster.View(ctx, f.Shell) }
	fixer.Progress = func(line string) { fmt.Fprintln(f.command.ErrOrStderr(), report.Printable(line)) }
	act := fixer.Look
	if f.apply {
		act = fixer.Apply
	}
	result, err := act(ctx)
	if err != nil {
		return f.printFailure(result, err)
	}
	for _, consent := range fixer.Unused() {
		cmdutil.Warn(f.command, consent.String()+" was not used, because no step for "+view.Name(fixer.Root)+" needs it")
	}
	return f.printResult(result)
}

// qualifyPods takes a pod without a namespace to be in that of the object, or else in the one that -n names.
func (f *fixCommand) qualifyPods() {
	namespace := f.fixer.Root.Namespace
	if f.fixer.Root.Type.GroupResource() == view.Namespaces {
		namespace = f.fixer.Root.Name
	} else if namespace == "" {
		namespace = *f.connection.Namespace
	}
	for i, consent := range f.fixer.Consents {
		if consent.Flag == why.DeletePod && namespace != "" && !strings.Contains(consent.Name, "/") {
			f.fixer.Consents[i].Name = namespace + "/" + consent.Name
		}
	}
}

func (f *fixCommand) printResult(result fix.Result) error {
	f.View = result.View
	return f.end(result.ExitCode(), f.print(result, result.Lines(), f.Unseen()))
}

// printFailure still says what has been changed.
func (f *fixCommand) printFailure(result fix.Result, cause error) error {
	unseen := []report.Unseen{report.UnseenFrom("fix", cause)}
	return cmdutil.End(f.command, f.print(fix.Result{Taken: result.Taken}, result.TakenLines(), unseen), unseen, report.ExitFailed)
}

func (f *fixCommand) print(result fix.Result, lines []string, unseen []report.Unseen) error {
	return f.output.Print(resultOf(result.Causes, unseen, nil, lines, report.ValueOf("gone", result.Gone), report.ListOf("steps", slices.Concat(result.Taken, result.Left))))
}
