package tree

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/explain/view"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// What a person can read. The documents have everything.
const shownPerGroup, shownDepth, shownLines = 8, 10, 200

// Lines draws the tree. The lines are not yet printable.
func (t *Tree) Lines() []string {
	root := t.Nodes[0]
	lines := t.above(root, 0, map[types.UID]bool{root.UID: true})
	below := root.draw("", 0)
	// Owners and dependents each get half of the lines, and what the other leaves.
	if room := max(shownLines/2, shownLines-1-len(below)); len(lines) > room {
		lines = append(lines[:room-1], "… and more owners, which -o json lists")
	}
	slices.Reverse(lines)
	if lines = slices.Concat(lines, []string{root.label("")}, below); len(lines) > shownLines {
		lines = append(lines[:shownLines-1], "… and more, which -o json lists")
	}
	if root.Outcome == "" {
		return lines
	}
	count := map[Outcome]int{}
	for _, n := range t.Nodes {
		count[n.Outcome]++
	}
	lines = append(lines, "", fmt.Sprintf("Goes: %d. Blocks: %d. Waits for what blocks: %d. Survives: %d.", count[Goes], count[Blocks], count[Waits], count[Survives]))
	shown := map[report.Reason]int{}
	for _, f := range t.Findings {
		if shown[f.Reason]++; shown[f.Reason] <= shownPerGroup {
			lines = append(lines, fmt.Sprintf("%s %s %s.", f.Kind, f.Name, f.Message))
		}
	}
	if more := max(shown[WillBlock]-shownPerGroup, 0) + max(shown[ClaimGoes]-shownPerGroup, 0); more > 0 {
		lines = append(lines, fmt.Sprintf("-o json lists %d more.", more))
	}
	return lines
}

// above gives the owners from the nearest to the farthest.
func (t *Tree) above(n *Node, depth int, seen map[types.UID]bool) (lines []string) {
	indent := strings.Repeat("    ", depth) + "┌── "
	if depth == shownDepth && len(n.Owners) > 0 {
		return []string{indent + "… more owners, which -o json lists"}
	}
	for _, edge := range n.Owners {
		switch owner := t.byUID[edge.UID]; {
		case owner == nil || edge.State == owners.Dangling:
			lines = append(lines, fmt.Sprintf("%s%s/%s (%s)", indent, edge.Kind, edge.Name, edge.State))
		case seen[edge.UID]:
			lines = append(lines, indent+view.Name(owner.object)+" (again)")
		default:
			seen[edge.UID] = true
			lines = append(append(lines, indent+owner.label(n.Namespace)), t.above(owner, depth+1, seen)...)
		}
	}
	return lines
}

func (n *Node) draw(indent string, depth int) (lines []string) {
	if depth == shownDepth && len(n.below) > 0 {
		return []string{fmt.Sprintf("%s└── … %d more below", indent, n.size()-1)}
	}
	var rows []*Node
	count, hidden := map[string]int{}, map[string]int{}
	var groups []string
	for _, child := range n.below {
		group := strings.TrimSuffix(child.Kind+": "+string(child.Outcome), ": ")
		if child.Terminating {
			group += " (terminating)"
		}
		if count[group]++; count[group] <= shownPerGroup {
			rows = append(rows, child)
		} else if hidden[group]++; hidden[group] == 1 {
			groups = append(groups, group)
		}
	}
	for i := range len(rows) + len(groups) {
		branch, stem := "├── ", "│   "
		if i == len(rows)+len(groups)-1 {
			branch, stem = "└── ", "    "
		}
		if i < len(rows) {
			lines = append(append(lines, indent+branch+rows[i].label(n.within())), rows[i].draw(indent+stem, depth+1)...)
		} else {
			lines = append(lines, fmt.Sprintf("%s%s… %d more of %s", indent, branch, hidden[groups[i-len(rows)]], groups[i-len(rows)]))
		}
	}
	return lines
}

func (n *Node) within() string {
	if n.object.Type.GroupResource() == view.Namespaces {
		return n.Name
	}
	return n.Namespace
}

func (n *Node) size() int {
	size := 1
	for _, child := range n.below {
		size += child.size()
	}
	return size
}

func (n *Node) label(namespace string) string {
	var state []string
	if n.Terminating {
		state = append(state, "terminating")
	}
	if len(n.Finalizers) > 0 {
		state = append(state, "finalizers: "+strings.Join(n.Finalizers, ", "))
	}
	if len(n.Owners) > 1 {
		state = append(state, report.Count(len(n.Owners), "owner"))
	}
	label := view.NameFrom(namespace, n.object)
	if len(state) > 0 {
		label += " (" + strings.Join(state, "; ") + ")"
	}
	if n.Outcome != "" {
		label += strings.TrimRight(": "+string(n.Outcome)+" "+n.Note, " ")
	}
	return label
}

var dotEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

func dotString[S ~string](text S) string {
	return `"` + dotEscapes.Replace(report.Printable(string(text))) + `"`
}

// DOT gives the lines of a Graphviz graph, with an arrow from each owner to its dependent.
func (t *Tree) DOT() []string {
	lines := []string{"digraph owners {", "  node [shape=box];"}
	for _, n := range t.Nodes {
		lines = append(lines, fmt.Sprintf("  %s [label=%s];", dotString(n.UID), dotString(n.label(""))))
		for _, edge := range n.Owners {
			if t.byUID[edge.UID] == nil {
				lines = append(lines, fmt.Sprintf("  %s [label=%s, style=dashed];", dotString(edge.UID), dotString(edge.Kind+"/"+edge.Name)))
			}
			lines = append(lines, fmt.Sprintf("  %s -> %s [label=%s];", dotString(edge.UID), dotString(n.UID), dotString(edge.State)))
		}
		if n.In != "" {
			lines = append(lines, fmt.Sprintf("  %s -> %s [style=dotted];", dotString(n.In), dotString(n.UID)))
		}
	}
	return append(lines, "}")
}
