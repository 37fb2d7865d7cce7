package cmdutil

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/report/table"
)

// The values of -o, apart from those of a document.
const (
	Table    report.Format = "table"
	Wide     report.Format = "wide"
	Name     report.Format = "name"
	JSONPath report.Format = "jsonpath=TEMPLATE"
)

// Output is how a command prints its result. It is the value of -o.
type Output struct {
	Format report.Format

	command   *cobra.Command
	formats   []string
	jsonPath  *printers.JSONPathPrinter
	noHeaders bool
}

// AddOutputFlags adds -o, which takes these formats besides table, json, yaml and jsonpath. Wide brings --no-headers with it.
func AddOutputFlags(command *cobra.Command, more ...report.Format) *Output {
	o := &Output{Format: Table, command: command}
	for _, format := range slices.Concat([]report.Format{Table, report.JSON, report.YAML}, more, []report.Format{JSONPath}) {
		o.formats = append(o.formats, string(format))
	}
	command.Flags().VarP(o, "output", "o", o.choices())
	CompleteFlag(command, "output", append(slices.Clone(o.formats[:len(o.formats)-1]), "jsonpath=")...)
	if slices.Contains(more, Wide) {
		command.Flags().BoolVar(&o.noHeaders, "no-headers", false, "print only the table's rows, all of them and in full")
	}
	return o
}

func (o *Output) choices() string {
	return strings.Join(o.formats[:len(o.formats)-1], ", ") + " or " + string(JSONPath)
}

func (o *Output) String() string { return string(o.Format) }

// Type names the value in help.
func (*Output) Type() string { return "format" }

// Set refuses a bad template at once, so that a command which changes things does not find out at its end.
func (o *Output) Set(text string) (err error) {
	template, isJSONPath := strings.CutPrefix(text, "jsonpath=")
	switch {
	case isJSONPath && template == "":
		return errors.New("jsonpath needs a template, such as jsonpath='{.findings[*].name}'")
	case isJSONPath:
		if o.jsonPath, err = printers.NewJSONPathPrinter(template); err != nil {
			return fmt.Errorf("the template cannot be parsed: %w", err)
		}
		o.jsonPath.AllowMissingKeys(true)
		o.Format = JSONPath
	case slices.Contains(o.formats, text):
		o.Format = report.Format(text)
	default:
		return errors.New("want " + o.choices())
	}
	return nil
}

// RowsOnly reports whether the output has no room for a remark.
func (o *Output) RowsOnly() bool { return o.Format == Wide || o.Format == Name || o.noHeaders }

// Terminal reports whether results go to one. Its width is 0 if it has none, or does not say.
func (o *Output) Terminal() (width int, isTerminal bool) {
	file, ok := o.command.OutOrStdout().(*os.File)
	if !ok {
		return 0, false
	}
	width, _, err := term.GetSize(int(file.Fd()))
	return width, err == nil
}

// A Result is what a command has to say, in each of its forms. Only the form that is wanted is made.
type Result struct {
	// Text is for people. A format that only one command has is made here too.
	Text     func(table.Style) string
	Document func(io.Writer, report.Format) error
	// Named is what -o name lists.
	Named iter.Seq[report.Finding]
}

// ResultOf prints a report as a table of its findings.
func ResultOf(r report.Report) Result {
	return Result{Text: func(style table.Style) string { return style.Report(r) }, Document: r.Write, Named: r.All()}
}

// Print writes a result to stdout.
func (o *Output) Print(result Result) error {
	out := o.command.OutOrStdout()
	switch o.Format {
	case report.JSON, report.YAML:
		return result.Document(out, o.Format)
	case JSONPath:
		return o.printJSONPath(out, result)
	case Name:
		for f := range result.Named {
			named := &metav1.PartialObjectMetadata{
				TypeMeta: metav1.TypeMeta{Kind: report.Printable(f.Kind)}, ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(report.Printable(f.Name), "-")},
			}
			if err := new(printers.NamePrinter).PrintObj(named, out); err != nil {
				return err
			}
		}
		return nil
	default:
		width, _ := o.Terminal()
		_, err := io.WriteString(out, result.Text(table.Style{Wide: o.Format == Wide, NoHeaders: o.noHeaders, Width: width}))
		return err
	}
}

func (o *Output) printJSONPath(out io.Writer, result Result) error {
	var encoded bytes.Buffer
	var document unstructured.Unstructured
	if err := errors.Join(result.Document(&encoded, report.JSON), json.Unmarshal(encoded.Bytes(), &document.Object)); err != nil {
		return err
	}
	makePrintable(document.Object)
	return o.jsonPath.PrintObj(&document, out)
}

// makePrintable is needed because a template prints strings bare.
func makePrintable(value any) any {
	switch value := value.(type) {
	case string:
		return report.Printable(value)
	case []any:
		for i := range value {
			value[i] = makePrintable(value[i])
		}
	case map[string]any:
		for key := range value {
			value[key] = makePrintable(value[key])
		}
	}
	return value
}

// Finish prints a report, says on stderr what it could not see, and ends the command with its exit code.
func (o *Output) Finish(r report.Report) error {
	return End(o.command, o.Print(ResultOf(r)), r.Unseen, r.ExitCode())
}
