package draincmd

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/report"
)

// finish prints a result, as a document or as the given text, and ends the command.
func (f *drainFlags) finish(command *cobra.Command, result plan.Result, text string) (err error) {
	if f.format == report.Table {
		_, err = io.WriteString(command.OutOrStdout(), text)
	} else {
		err = report.WriteDetailed(command.OutOrStdout(), f.format, result.Report(), result.Items)
	}
	return cmdutil.End(command, err, result.Unseen, result.ExitCode())
}

// itemTable lists items in their order, with a blank line after it.
func itemTable(items []plan.Item) string {
	if len(items) == 0 {
		return ""
	}
	rows := [][]string{{"NODE", "WAVE", "NAME", "ACTION", "REASON", "MESSAGE"}}
	for _, item := range items {
		name := item.Name
		if item.Kind != plan.KindPod {
			name = item.Kind + "/" + name
		}
		rows = append(rows, []string{item.Node, cmp.Or(item.Wave, "-"), name, string(cmp.Or(item.Action, "-")), string(item.Reason), cmp.Or(item.Detail(), "-")})
	}
	return report.Columns(rows) + "\n"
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

func planSummary(forecast plan.Result) string {
	if len(forecast.Items) == 0 && len(forecast.Unseen) > 0 {
		return ""
	}
	text := itemTable(forecast.Items)
	for _, node := range forecast.Nodes {
		text += planLine(forecast, node) + "\n"
	}
	for _, item := range plan.Where(forecast.Items, plan.Item.Stuck) {
		text += report.Printable("blocker: "+item.Name+": "+item.Detail()) + "\n"
	}
	return text + "This was a dry run: nothing has changed.\n"
}

func planLine(forecast plan.Result, node string) string {
	items := forecast.Of(node).Items
	return fmt.Sprintf("%s: %s to go in %s, %d to stay, %s", report.Printable(node), report.Count(len(plan.Where(items, plan.Item.Pending)), "pod"),
		report.Count(len(waveNames(items)), "wave"), len(plan.Where(items, plan.Item.Stays)), report.Count(len(plan.Where(items, plan.Item.Stuck)), "blocker"))
}

// drainSummary lists what is left, and what stays although it was meant to go.
func drainSummary(result plan.Result) string {
	if len(result.Items) == 0 && len(result.Unseen) > 0 {
		return ""
	}
	text := itemTable(plan.Where(result.Items, func(item plan.Item) bool {
		return item.Pending() || item.Reason == plan.Returned || item.Reason == plan.WaitSkipped || item.Reason == plan.BudgetBypassed
	}))
	for _, node := range result.Nodes {
		of := result.Of(node)
		text += report.Printable(node) + " " + string(of.Outcome()) + countPods(of.Items) + "\n"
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

func undrainSummary(result plan.Result) (text string) {
	for _, item := range result.Items {
		text += report.Printable(item.Node+": "+item.Message) + "\n"
	}
	return text
}
