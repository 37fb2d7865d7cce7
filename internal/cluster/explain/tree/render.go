package tree

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// What a person can read. The documents have everything.
const shownAlike, shownDepth, shownLines = 8, 10, 200

// Lines draws the tree. The lines are not yet printable.
func (t *Tree) Lines() []string {
	root := t.Nodes[0]
	lines := t.above(root, 0, map[types.UID]bool{root.UID: true})
	slices.Reverse(lines)
	lines = append(lines, root.label(""))
	if below := root.draw("", 0); len(below) > shownLines {
		lines = append(append(lines, below[:shownLines]...), "… and more, which -o json lists")
	} else {
		lines = append(lines, below...)
	}
	if root.Fate == "" {
		return lines
	}
	count := map[Fate]int{}
	for _, n := range t.Nodes {
		count[n.Fate]++
	}
	lines = append(lines, "", fmt.Sprintf("Goes: %d. Blocks: %d. Waits for what blocks: %d. Survives: %d.", count[Goes], count[Blocks], count[Waits], count[Survives]))
	shown := map[report.Reason]int{}
	for _, f := range t.Findings {
		if shown[f.Reason]++; shown[f.Reason] <= shownAlike {
			lines = append(lines, fmt.Sprintf("%s %s %s.", f.Kind, f.Name, f.Message))
		}
	}
	if more := max(shown[WillBlock]-shownAlike, 0) + max(shown[ClaimGoes]-shownAlike, 0); more > 0 {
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
			lines = append(lines, indent+survey.Name(owner.object)+" (again)")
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
	alike, hidden := map[string]int{}, map[string]int{}
	var sorts []string
	for _, child := range n.below {
		sort := strings.TrimSuffix(child.Kind+": "+string(child.Fate), ": ")
		if child.Terminating {
			sort += " (terminating)"
		}
		if alike[sort]++; alike[sort] <= shownAlike {
			rows = append(rows, child)
		} else if hidden[sort]++; hidden[sort] == 1 {
			sorts = append(sorts, sort)
		}
	}
	for i := range len(rows) + len(sorts) {
		branch, stem := "├── ", "│   "
		if i == len(rows)+len(sorts)-1 {
			branch, stem = "└── ", "    "
		}
		if i < len(rows) {
			lines = append(append(lines, indent+branch+rows[i].label(n.within())), rows[i].draw(indent+stem, depth+1)...)
		} else {
			lines = append(lines, fmt.Sprintf("%s%s… %d more of %s", indent, branch, hidden[sorts[i-len(rows)]], sorts[i-len(rows)]))
		}
	}
	return lines
}

func (n *Node) within() string {
	if n.object.Type.GroupResource() == survey.Namespaces {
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
	label := survey.NameFrom(namespace, n.object)
	if len(state) > 0 {
		label += " (" + strings.Join(state, "; ") + ")"
	}
	if n.Fate != "" {
		label += strings.TrimRight(": "+string(n.Fate)+" "+n.Note, " ")
	}
	return label
}
