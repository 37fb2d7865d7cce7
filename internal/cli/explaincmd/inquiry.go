package explaincmd

import (
	"bufio"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// An inquiry is what why, tree and scan share.
type inquiry struct {
	*survey.View
	command    *cobra.Command
	connection *genericclioptions.ConfigFlags
	format     report.Format
}

func newInquiry(command *cobra.Command) *inquiry {
	return &inquiry{command: command, connection: cmdutil.AddConnectionFlags(command, true)}
}

func (q *inquiry) connect() error {
	config, err := q.connection.ToRESTConfig()
	if err != nil {
		return &report.BlindError{Source: "kubeconfig", Err: err}
	}
	var shell survey.Shell
	for _, name := range []string{"kubeconfig", "context", "cluster", "server", "user", "as", "as-uid"} {
		if flag := q.command.Flags().Lookup(name); flag.Changed {
			shell.Flags = append(shell.Flags, "--"+name+"="+flag.Value.String())
		}
	}
	for _, group := range *q.connection.ImpersonateGroup {
		shell.Flags = append(shell.Flags, "--as-group="+group)
	}
	q.View, err = survey.Connect(q.command.Context(), config, shell)
	return err
}

// locate gives a type, and the namespace in which to look if it has one.
func (q *inquiry) locate(kind string) (t *owners.Type, namespace string, err error) {
	mapper, err := q.connection.ToRESTMapper()
	if err != nil {
		return nil, "", err
	}
	if t, err = q.Resolve(mapper, kind); err == nil && t.Namespaced {
		namespace, _, err = q.connection.ToRawKubeConfigLoader().Namespace()
	}
	return t, namespace, err
}

// find gives an object with no UID if there is none of that name.
func (q *inquiry) find(target survey.Target) (*owners.Object, error) {
	if err := q.connect(); err != nil {
		return nil, err
	}
	t, namespace, err := q.locate(target.Kind)
	if err != nil {
		return nil, err
	}
	o, err := q.Get(q.command.Context(), t, namespace, target.Name)
	if o == nil {
		o = &owners.Object{Type: t, Namespace: namespace, Name: target.Name}
	}
	return o, err
}

// complete offers types, and then the names of a type's objects.
func (q *inquiry) complete(command *cobra.Command, args []string, typed string) (words []string, _ cobra.ShellCompDirective) {
	kind, _, joined := strings.Cut(typed, "/")
	prefix := kind + "/"
	if len(args) > 1 || len(args) == 1 && strings.Contains(args[0], "/") || q.connect() != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if len(args) == 1 {
		kind, prefix, joined = args[0], "", true
	}
	if !joined {
		for _, t := range q.Catalog.Types {
			words = append(words, t.String())
		}
	} else if t, namespace, err := q.locate(kind); err == nil {
		for _, name := range q.Names(command.Context(), t, namespace) {
			words = append(words, prefix+name)
		}
	}
	// Some shells expand what they are offered.
	return slices.DeleteFunc(words, func(word string) bool {
		return !strings.HasPrefix(word, typed) || !survey.Plain(word)
	}), cobra.ShellCompDirectiveNoFileComp
}

// giveUp ends a command that has no answer. A program still gets a document.
func (q *inquiry) giveUp(source string, err error) error {
	unseen := []report.Unseen{report.UnseenFrom(source, err)}
	if q.View != nil {
		unseen = append(unseen, q.Unseen()...)
	}
	return cmdutil.Finish(q.command, report.Report{Unseen: unseen}, q.format)
}

func (q *inquiry) print(lines []string) error {
	out := bufio.NewWriter(q.command.OutOrStdout())
	for _, line := range lines {
		fmt.Fprintln(out, report.Printable(line))
	}
	return out.Flush()
}

// end says what was unseen, with all that is forbidden on one line.
func (q *inquiry) end(code int, writeErr error) error {
	var unseen []report.Unseen
	var forbidden []string
	for _, u := range q.Unseen() {
		if u.Remedy == survey.RemedyForbidden {
			forbidden = append(forbidden, u.Source)
		} else {
			unseen = append(unseen, u)
		}
	}
	if len(forbidden) > 0 {
		unseen = append(unseen, report.Unseen{Source: report.Some(forbidden), Error: "forbidden, so the answer may be incomplete", Remedy: survey.RemedyForbidden})
	}
	cmdutil.PrintUnseen(q.command, unseen)
	if err := errors.Join(writeErr, q.command.Context().Err()); err != nil {
		return cmdutil.Fail(q.command, err)
	}
	return cmdutil.ExitCode(code)
}

// conclude prints findings as lines or as a document, and ends with their exit code.
func conclude[T any](q *inquiry, detailed []T, plain func(T) report.Finding, lines []string, examined ...report.Examined) error {
	var findings []report.Finding
	for _, f := range detailed {
		findings = append(findings, plain(f))
	}
	r := report.Report{Findings: slices.Values(findings), Unseen: q.Unseen(), Examined: examined}
	if q.format == report.Table {
		return q.end(r.ExitCode(), q.print(lines))
	}
	return q.end(r.ExitCode(), report.WriteDetailed(q.command.OutOrStdout(), q.format, r, detailed))
}
