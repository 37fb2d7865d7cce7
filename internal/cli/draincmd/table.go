package draincmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/report/table"
)

const wasDryRun = "This was a dry run: nothing has changed.\n"

// finish prints a result, and ends the command. With -o wide or --no-headers the table has every item, and takes the summary's place.
func (f *drainFlags) finish(command *cobra.Command, result plan.Result, summary func(table.Style, plan.Result) string, steps ...nextStep) error {
	document, whole := result.Report(), false
	err := f.output.Print(cmdutil.Result{
		Named: document.All(),
		Text: func(style table.Style) string {
			if whole = style.Whole(); whole {
				return strings.TrimSuffix(itemTable(style, result.Items), "\n")
			}
			return summary(style, result)
		},
		Document: func(w io.Writer, format report.Format) error {
			if !f.saysOutcome {
				return report.WriteDetailed(w, format, document, result.Items)
			}
			document.Outcome = result.Ending()
			return report.WriteDetailed(w, format, document, result.Items, report.ListOf("warnings", result.Warnings), report.ListOf("nextSteps", steps))
		},
	})
	// A reader that has left, such as head, did not want the report. The exit code is still that of the drain.
	if errors.Is(err, syscall.EPIPE) {
		err = nil
	}
	if whole && result.Planned && (len(result.Items) > 0 || len(result.Unseen) == 0) {
		command.PrintErr(warningLines(result.Warnings) + wasDryRun)
	}
	printSteps(command.ErrOrStderr(), steps)
	return cmdutil.End(command, err, result.Unseen, result.ExitCode())
}

// itemTable lists items in their order, with a blank line after it.
func itemTable(style table.Style, items []plan.Item) string {
	if len(items) == 0 {
		return ""
	}
	rows := [][]string{{"NODE", "WAVE", "NAME", "ACTION", "REASON", "RULE OR MARK", "MESSAGE"}}
	for _, item := range items {
		name := item.Name
		if item.Kind != plan.KindPod {
			name = item.Kind + "/" + name
		}
		rows = append(rows, []string{item.Node, cmp.Or(item.Wave, "-"), name, string(cmp.Or(item.Action, "-")), string(item.Reason), sourceText(item.Source), cmp.Or(item.Detail(), "-")})
	}
	if !style.Whole() && !slices.ContainsFunc(items, func(item plan.Item) bool { return item.Source != plan.Source{} }) {
		column := slices.Index(rows[0], "RULE OR MARK")
		for i := range rows {
			rows[i] = slices.Delete(rows[i], column, column+1)
		}
	}
	return style.Render(rows) + "\n"
}

func sourceText(source plan.Source) string {
	if source.Rule == 0 {
		return cmp.Or(source.Mark, "-")
	}
	return strings.TrimSuffix(fmt.Sprintf("rule %d: %s; %s", source.Rule, source.RuleChose, source.Mark), "; ")
}

func warningLines(warnings []plan.Warning) (text string) {
	for _, warning := range warnings {
		text += report.Printable("warning: "+warning.Message) + "\n"
	}
	return text
}

// nodeState is what a summary says of a node that is missing, or that a rolling drain has finished or not reached. It is empty for any other.
func nodeState(items []plan.Item) string {
	for _, item := range items {
		switch item.Reason {
		case plan.NodeNotFound:
			return "does not exist"
		case plan.MaintenanceDone, plan.NotReached:
			return item.Message
		}
	}
	return ""
}

// waveNames gives the waves of one node's items, in order.
func waveNames(items []plan.Item) (waves []string) {
	for _, item := range items {
		if item.Wave != "" && !slices.Contains(waves, item.Wave) {
			waves = append(waves, item.Wave)
		}
	}
	return waves
}

func planSummary(style table.Style, forecast plan.Result) string {
	if len(forecast.Items) == 0 && len(forecast.Unseen) > 0 {
		return ""
	}
	text := itemTable(style, forecast.Items)
	for _, node := range forecast.Nodes {
		text += planLine(forecast, node) + "\n"
	}
	for _, item := range plan.Where(forecast.Items, plan.Item.Stuck) {
		text += report.Printable("blocker: "+item.Name+": "+item.Detail()) + "\n"
	}
	return text + warningLines(forecast.Warnings) + wasDryRun
}

func planLine(forecast plan.Result, node string) string {
	items := forecast.Of(node).Items
	if state := nodeState(items); state != "" {
		return report.Printable(node) + " " + state
	}
	return fmt.Sprintf("%s: %s to go in %s, %d to stay, %s", report.Printable(node), report.Count(len(plan.Where(items, plan.Item.Pending)), "pod"),
		report.Count(len(waveNames(items)), "wave"), len(plan.Where(items, plan.Item.Stays)), report.Count(len(plan.Where(items, plan.Item.Stuck)), "blocker"))
}

// drainSummary says nothing of a drain that failed before it had seen a pod.
func drainSummary(style table.Style, result plan.Result) string {
	if len(result.Items) == 0 && len(result.Unseen) > 0 {
		return ""
	}
	return nodesSummary(style, result)
}

// nodesSummary lists what is left, and what stays although it was meant to go. Then it gives each node's outcome.
func nodesSummary(style table.Style, result plan.Result) string {
	refused := errors.Is(result.Stopped, plan.ErrRefused)
	text := itemTable(style, plan.Where(result.Items, func(item plan.Item) bool {
		if refused {
			return item.Action == plan.Refuse
		}
		return item.Pending() || item.Reason == plan.Returned || item.Reason == plan.WaitSkipped || item.Reason == plan.BudgetBypassed || item.Reason == plan.SurgeUndone
	}))
	if refused {
		text += warningLines(result.Warnings)
	}
	for _, node := range result.Nodes {
		of := result.Of(node)
		text += report.Printable(node) + " " + cmp.Or(nodeState(of.Items), string(of.Outcome())) + countPods(of.Items) + "\n"
	}
	return text
}

func countPods(items []plan.Item) string {
	pods := plan.Where(items, func(item plan.Item) bool { return item.Kind == plan.KindPod })
	var parts []string
	add := func(what string, which func(plan.Item) bool) {
		if n := len(plan.Where(pods, which)); n > 0 {
			parts = append(parts, report.Count(n, "pod")+" "+what)
		}
	}
	add("gone", plan.Item.Left)
	add("still to go", plan.Item.Pending)
	add("staying", plan.Item.Stays)
	if len(parts) == 0 {
		return ""
	}
	return ": " + strings.Join(parts, ", ")
}

func undrainSummary(_ table.Style, result plan.Result) (text string) {
	for _, item := range result.Items {
		text += report.Printable(item.Node+": "+item.Message) + "\n"
	}
	if result.Planned {
		text += wasDryRun
	}
	return text
}
