package scan

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/swab-gc/swab/internal/cluster/explain/why"
	"github.com/swab-gc/swab/internal/report"
)

// markdownPerReason keeps a report of thousands of findings readable.
const markdownPerReason = 20

// Markdown is a report to hand to a team. skipped names the types that were left out.
func (r Result) Markdown(options Options, skipped []string) string {
	var page markdown
	namespace := options.Namespace
	scope := "the cluster"
	if namespace != "" {
		scope = "the namespace " + literal(namespace)
	}
	page.add("# swab scan of %s", scope)
	page.add("%s in %s, as of %s.", report.Count(len(r.Findings), "finding"), report.Count(r.Objects, "object"), r.view.Now.UTC().Format(time.RFC3339))
	if filters := options.filters(); len(filters) > 0 {
		page.add("**It is limited by %s.**", literal(strings.Join(filters, " and ")))
	}
	unseen := r.view.Unseen()
	if len(unseen)+len(skipped) > 0 {
		page.add("**This report is incomplete.** See what could not be checked, below.")
	}

	page.add("## What is stuck")
	if !page.findings(r.Findings, report.Stuck) {
		page.add("Nothing stuck was found.")
	}
	if r.TooYoung > 0 {
		page.add("Too young to judge: %s.", report.Count(r.TooYoung, "deletion"))
	}

	page.add("## What leaked")
	if len(r.Fleet.Totals) > 0 {
		page.add("These are left on the nodes:")
		page.table(r.Fleet.rows())
	}
	if !page.findings(r.Findings, report.Garbage) && len(r.Fleet.Totals) == 0 {
		page.add("No leak was found.")
	}
	if r.Fleet.states() == "" {
		page.add("Leaks on nodes were not looked for. That takes swab's agent, and a scan of the whole cluster.")
	}

	page.add("## What was freed")
	page.add("%s", r.Fleet.freed(namespace))

	if len(unseen)+len(skipped) > 0 || slices.ContainsFunc(r.Findings, func(f *why.Cause) bool { return f.Verdict == report.Unknown }) {
		page.add("## What could not be checked")
		page.unseen(unseen, skipped)
		page.findings(r.Findings, report.Unknown)
	}
	if slices.ContainsFunc(r.Findings, func(f *why.Cause) bool { return f.Verdict == report.Keep }) {
		page.add("## What needs no action")
		page.findings(r.Findings, report.Keep)
	}
	return strings.Join(page, "\n\n") + "\n"
}

func (o Options) filters() (flags []string) {
	if o.Selector != nil {
		flags = append(flags, "--selector "+o.Selector.String())
	}
	if len(o.Only) > 0 {
		flags = append(flags, fmt.Sprint("--only ", o.Only))
	}
	if len(o.Skip) > 0 {
		flags = append(flags, fmt.Sprint("--skip ", o.Skip))
	}
	return flags
}

func (f Fleet) freed(namespace string) string {
	switch states := f.states(); {
	case namespace != "":
		return "The agents' removals are counted only in a scan of the whole cluster."
	case states == "":
		return "No node has a report from swab's agent."
	case f.sinceRemoval == nil:
		return "The agents have removed nothing so far. " + literal(states)
	default:
		return f.removals() + " " + literal(states)
	}
}

// markdown is a list of blocks.
type markdown []string

func (m *markdown) add(format string, args ...any) { *m = append(*m, fmt.Sprintf(format, args...)) }

func (m *markdown) table(rows [][]string) {
	lines := make([]string, len(rows))
	for i, row := range rows {
		for _, cell := range row {
			lines[i] += "| " + literal(cell) + " "
		}
		lines[i] += "|"
	}
	m.add("%s", strings.Join(slices.Insert(lines, 1, strings.Repeat("|---", len(rows[0]))+"|"), "\n"))
}

func (m *markdown) unseen(unseen []report.Unseen, skipped []string) {
	rows := [][]string{{"SOURCE", "ERROR"}}
	for _, u := range unseen {
		rows = append(rows, []string{u.Source, u.Error})
	}
	for _, source := range skipped {
		rows = append(rows, []string{source, "skipped, because you may not read it"})
	}
	if len(rows) > 1 {
		m.table(rows)
	}
}

// findings reports whether there are any with this verdict.
func (m *markdown) findings(all []*why.Cause, verdict report.Verdict) bool {
	count, reasons := map[report.Reason]int{}, []report.Reason{}
	// The most urgent is the last in a terminal, and the first on a page.
	for _, f := range slices.Backward(all) {
		if f.Verdict != verdict {
			continue
		}
		if count[f.Reason]++; count[f.Reason] <= markdownPerReason {
			m.finding(f)
		} else if count[f.Reason] == markdownPerReason+1 {
			reasons = append(reasons, f.Reason)
		}
	}
	for _, reason := range reasons {
		m.add("There are %d more of %s, which `-o wide` lists.", count[reason]-markdownPerReason, reason)
	}
	return len(count) > 0
}

func (m *markdown) finding(f *why.Cause) {
	m.add("### %s (%s)", literal(f.Kind+" "+f.Name), f.Reason)
	facts := []string{"- Cause: " + literal(f.Message)}
	if f.Accepted != "" {
		m.add("%s\n- Accepted: %s", facts[0], literal(f.Accepted))
		return
	}
	if len(f.Affects) > 0 {
		facts = append(facts, "- Affects: "+literal(report.Some(f.Affects)))
	}
	if !f.Since.IsZero() {
		facts = append(facts, "- Since: "+f.Since.UTC().Format(time.RFC3339))
	}
	step, hasStep := nextStep(f)
	if hasStep {
		facts = append(facts, "- Next: "+literal(step.Do)+". Risk: "+literal(step.Risk)+".")
	}
	if m.add("%s", strings.Join(facts, "\n")); step.Command != "" {
		// A command is one line that starts with a program's name, so nothing in it can end the block.
		m.add("```sh\n%s\n```", report.Printable(step.Command))
	}
}

// markup also matches what a renderer would turn into a link or a mention by itself.
var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|~&#$@]|://|(?i:www)\\.")

// literal keeps text from the cluster from becoming markup or HTML.
func literal(text string) string {
	return markup.ReplaceAllStringFunc(report.Printable(text), func(match string) string {
		if prefix, isHost := strings.CutSuffix(match, "."); isHost {
			return prefix + `\.`
		}
		return `\` + match
	})
}
