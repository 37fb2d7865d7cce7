package tree

import (
	"fmt"
	"strings"

	"github.com/swab-gc/swab/internal/report"
)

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
