package explaincmd

import (
	"bufio"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/cluster/explain/apiclient"
	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// A runner connects, finds objects and prints for why, tree, scan and fix.
type runner struct {
	*view.View
	cluster    apiclient.Cluster
	command    *cobra.Command
	connection *genericclioptions.ConfigFlags
	format     report.Format
}

func newRunner(command *cobra.Command) *runner {
	return &runner{command: command, connection: cmdutil.AddConnectionFlags(command, true)}
}

func (r *runner) connect() error {
	config, err := r.connection.ToRESTConfig()
	if err != nil {
		return &report.UnseenError{Source: "kubeconfig", Err: err}
	}
	if r.cluster, err = apiclient.Connect(config); err == nil {
		r.View, err = r.cluster.View(r.command.Context(), view.Shell{Flags: cmdutil.ClusterFlags(r.command)})
	}
	return err
}

// locate gives a type, and the namespace in which to look if it has one.
func (r *runner) locate(kind string) (t *owners.Type, namespace string, err error) {
	mapper, err := r.connection.ToRESTMapper()
	if err != nil {
		return nil, "", err
	}
	if t, err = r.Resolve(mapper, kind); err == nil && t.Namespaced {
		namespace, _, err = r.connection.ToRawKubeConfigLoader().Namespace()
	}
	return t, namespace, err
}

// target is an object as a user names it.
type target struct{ kind, name string }

// parseTarget takes KIND/NAME or KIND NAME.
func parseTarget(args []string) (target, error) {
	kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	if kind == "" || name == "" || len(args) > 2 || strings.Contains(name, "/") {
		return target{}, errors.New("name one object, as KIND/NAME or KIND NAME, and its namespace with -n")
	}
	if problems := rest.IsValidPathSegmentName(name); len(problems) > 0 {
		return target{}, fmt.Errorf("the name %q %s", name, problems[0])
	}
	return target{kind, name}, nil
}

// find gives an object with no UID if there is none of that name.
func (r *runner) find(target target) (*owners.Object, error) {
	if err := r.connect(); err != nil {
		return nil, err
	}
	t, namespace, err := r.locate(target.kind)
	if err != nil {
		return nil, err
	}
	o, err := r.Get(r.command.Context(), t, namespace, target.name)
	if o == nil {
		o = &owners.Object{Type: t, Namespace: namespace, Name: target.name}
	}
	return o, err
}

// complete offers types, and then the names of a type's objects.
func (r *runner) complete(command *cobra.Command, args []string, typed string) (words []string, _ cobra.ShellCompDirective) {
	kind, _, joined := strings.Cut(typed, "/")
	prefix := kind + "/"
	if len(args) > 1 || len(args) == 1 && strings.Contains(args[0], "/") || r.connect() != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if len(args) == 1 {
		kind, prefix, joined = args[0], "", true
	}
	if !joined {
		for _, t := range r.Catalog.Types {
			words = append(words, t.String())
		}
	} else if t, namespace, err := r.locate(kind); err == nil {
		for _, name := range r.Names(command.Context(), t, namespace) {
			words = append(words, prefix+name)
		}
	}
	// Some shells expand what they are offered.
	return slices.DeleteFunc(words, func(word string) bool {
		return !strings.HasPrefix(word, typed) || !report.PlainWord(word)
	}), cobra.ShellCompDirectiveNoFileComp
}

// fail ends a command that has no answer. A program still gets a document.
func (r *runner) fail(source string, err error) error {
	unseen := []report.Unseen{report.UnseenFrom(source, err)}
	if r.View != nil {
		unseen = append(unseen, r.Unseen()...)
	}
	return cmdutil.Finish(r.command, report.Report{Unseen: unseen}, r.format)
}

func (r *runner) print(lines []string) error {
	out := bufio.NewWriter(r.command.OutOrStdout())
	for _, line := range lines {
		fmt.Fprintln(out, report.Printable(line))
	}
	return out.Flush()
}

// end says what was unseen, with all that is forbidden on one line.
func (r *runner) end(code int, writeErr error) error {
	var unseen []report.Unseen
	var forbidden []string
	for _, u := range r.Unseen() {
		if u.Remedy == r.ForbiddenRemedy {
			forbidden = append(forbidden, u.Source)
		} else {
			unseen = append(unseen, u)
		}
	}
	if len(forbidden) > 0 {
		unseen = append(unseen, report.Unseen{Source: report.Some(forbidden), Error: "forbidden, so the answer may be incomplete", Remedy: r.ForbiddenRemedy})
	}
	cmdutil.PrintUnseen(r.command, unseen)
	if err := errors.Join(writeErr, r.command.Context().Err()); err != nil {
		return cmdutil.Fail(r.command, err)
	}
	return cmdutil.ExitCode(code)
}

// finish prints causes as lines or as a document, and ends with their exit code.
func (r *runner) finish(causes []*why.Cause, lines []string, examined []report.Examined, more ...report.List) error {
	result := report.Report{Findings: why.Findings(causes), Unseen: r.Unseen(), Examined: examined}
	if r.format == report.Table {
		return r.end(result.ExitCode(), r.print(lines))
	}
	return r.end(result.ExitCode(), report.WriteDetailed(r.command.OutOrStdout(), r.format, result, causes, more...))
}
