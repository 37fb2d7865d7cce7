package draincmd

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/report"
)

// finish prints a result, as a document or as the given text, and ends the command.
func (f *drainFlags) finish(command *cobra.Command, result drain.Result, text string) (err error) {
	if f.format == report.Table {
		_, err = io.WriteString(command.OutOrStdout(), text)
	} else {
		err = report.WriteDetailed(command.OutOrStdout(), f.format, result.Report(), result.Items)
	}
	cmdutil.PrintUnseen(command, result.Unseen)
	if err != nil {
		return cmdutil.Fail(command, fmt.Errorf("writing the report: %w", err))
	}
	return cmdutil.ExitCode(result.ExitCode())
}

func itemsWhere(items []drain.Item, wanted func(drain.Item) bool) []drain.Item {
	return slices.DeleteFunc(slices.Clone(items), func(item drain.Item) bool { return !wanted(item) })
}

func blocks(item drain.Item) bool { return item.Verdict == report.Stuck }

func stays(item drain.Item) bool { return item.Verdict == report.Keep }

func hasLeft(item drain.Item) bool {
	return item.Result == report.Removed || item.Result == report.Gone
}

func remains(item drain.Item) bool { return !stays(item) && !hasLeft(item) }

func explain(item drain.Item) string {
	if item.Error != "" {
		return item.Message + ": " + item.Error
	}
	return item.Message
}

// itemTable lists items in their order, with a blank line after it.
func itemTable(items []drain.Item) string {
	if len(items) == 0 {
		return ""
	}
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tWAVE\tNAME\tACTION\tREASON\tMESSAGE")
	for _, item := range items {
		name := item.Name
		if item.Kind != drain.KindPod {
			name = item.Kind + "/" + name
		}
		row := []string{item.Node, item.Wave, name, string(item.Action), string(item.Reason), explain(item)}
		for i, cell := range row {
			row[i] = report.Printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // A strings.Builder takes every write.
	return out.String() + "\n"
}

// waveNames gives the waves of one node's items, in order.
func waveNames(items []drain.Item) (waves []string) {
	for _, item := range items {
		if item.Wave != "" && !slices.Contains(waves, item.Wave) {
			waves = append(waves, item.Wave)
		}
	}
	return waves
}

func planSummary(plan drain.Result) string {
	if len(plan.Items) == 0 && len(plan.Unseen) > 0 {
		return ""
	}
	text := itemTable(plan.Items)
	for _, node := range plan.Nodes {
		text += planLine(plan, node) + "\n"
	}
	for _, item := range itemsWhere(plan.Items, blocks) {
		text += report.Printable("blocker: "+item.Name+": "+explain(item)) + "\n"
	}
	return text + "This was a dry run: nothing has changed.\n"
}

func planLine(plan drain.Result, node string) string {
	items := itemsWhere(plan.Items, func(item drain.Item) bool { return item.Node == node })
	return fmt.Sprintf("%s: %s to go in %s, %d to stay, %s", report.Printable(node), report.Count(len(itemsWhere(items, remains)), "pod"),
		report.Count(len(waveNames(items)), "wave"), len(itemsWhere(items, stays)), report.Count(len(itemsWhere(items, blocks)), "blocker"))
}

// drainSummary lists what is left, and what stays although it was meant to go.
func drainSummary(result drain.Result) string {
	if len(result.Items) == 0 && len(result.Unseen) > 0 {
		return ""
	}
	text := itemTable(itemsWhere(result.Items, func(item drain.Item) bool {
		return remains(item) || item.Reason == drain.Returned || item.Reason == drain.WaitSkipped || item.Reason == drain.BudgetBypassed
	}))
	for _, node := range result.Nodes {
		items := itemsWhere(result.Items, func(item drain.Item) bool { return item.Node == node })
		state := "is drained"
		if len(itemsWhere(items, remains)) > 0 {
			state = "is not drained"
		} else if !result.Finished(node) {
			state = "is not known to be drained"
		}
		text += report.Printable(node) + " " + state + tallyOf(items) + "\n"
	}
	return text
}

func tallyOf(items []drain.Item) string {
	pods := itemsWhere(items, func(item drain.Item) bool { return item.Kind == drain.KindPod })
	var parts []string
	add := func(what string, which func(drain.Item) bool) {
		if n := len(itemsWhere(pods, which)); n > 0 {
			parts = append(parts, report.Count(n, "pod")+" "+what)
		}
	}
	add("gone", hasLeft)
	add("still to go", remains)
	add("staying", stays)
	if len(parts) == 0 {
		return ""
	}
	return ": " + strings.Join(parts, ", ")
}

func undrainSummary(result drain.Result) (text string) {
	for _, item := range result.Items {
		text += report.Printable(item.Node+": "+item.Message) + "\n"
	}
	return text
}
