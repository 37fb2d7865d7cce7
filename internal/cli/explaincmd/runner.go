package explaincmd

import (
	"errors"
	"fmt"
	"io"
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
	"github.com/swab-gc/swab/internal/report/table"
)

// A runner connects, finds objects and prints for why, tree, scan and fix.
type runner struct {
	*view.View
	cluster    apiclient.Cluster
	command    *cobra.Command
	connection *genericclioptions.ConfigFlags
	output     *cmdutil.Output
}

func newRunner(command *cobra.Command, formats ...report.Format) *runner {
	return &runner{command: command, connection: cmdutil.AddConnectionFlags(command, true), output: cmdutil.AddOutputFlags(command, formats...)}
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
	return r.output.Finish(report.Report{Unseen: unseen})
}

func printable(lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(report.Printable(line) + "\n")
	}
	return text.String()
}

// resultOf is prose, unless a table of the causes is asked for.
func resultOf(causes []*why.Cause, unseen []report.Unseen, examined []report.Examined, lines []string, more ...report.List) cmdutil.Result {
	document := report.Report{Findings: why.Findings(causes), Unseen: unseen, Examined: examined}
	return cmdutil.Result{
		Named: document.All(),
		Document: func(w io.Writer, format report.Format) error {
			return report.WriteDetailed(w, format, document, causes, more...)
		},
		Text: func(style table.Style) string {
			if !style.Whole() || len(causes) == 0 && !style.NoHeaders {
				return printable(lines)
			}
			rows := [][]string{{"KIND", "NAME", "VERDICT", "REASON", "AFFECTS", "MESSAGE"}}
			for _, c := range causes {
				rows = append(rows, []string{c.Kind, c.Name, string(c.Verdict), string(c.Reason), fmt.Sprint(len(c.Affects)), c.Detail()})
			}
			return style.Render(rows)
		},
	}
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

// finish prints a result, and ends with the exit code of its causes.
func (r *runner) finish(causes []*why.Cause, result cmdutil.Result) error {
	return r.end(report.Report{Findings: why.Findings(causes), Unseen: r.Unseen()}.ExitCode(), r.output.Print(result))
}
