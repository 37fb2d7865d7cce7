// Package scene stages pods and leaks on a lab node and runs swab there, for the tests, the benchmarks and the demo.
package scene

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

// T is a test, or the demo.
type T = labtest.T

// Node is a lab node with swab on it. Its methods end the test on any error.
type Node struct {
	*lab.Node
	Lab *lab.Lab
	// Binary is the path of swab, here and on the node.
	Binary string

	t T
}

// On installs a build of swab on a lab's first node.
func On(t T, l *lab.Lab, binary string) *Node {
	t.Helper()
	n := &Node{Node: l.Nodes[0], Lab: l, t: t}
	n.Binary = n.Install(binary, "swab")
	return n
}

// For gives the same node to a subtest.
func (n *Node) For(t T) *Node {
	other := *n
	other.t = t
	return &other
}

// Peer gives another node of the lab, by its number.
func (n *Node) Peer(number int) *Node {
	other := *n
	other.Node = n.Lab.Nodes[number-1]
	return &other
}

// Install copies a program to where the lab's nodes see it, and gives that path.
func (n *Node) Install(program, name string) string {
	n.t.Helper()
	content, err := os.ReadFile(program)
	path := filepath.Join(n.Lab.Dir, "bin", name)
	n.Must(errors.Join(err, os.WriteFile(path, content, 0o755)))
	return path
}

// Must ends the test on an error.
func (n *Node) Must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatalf("%v", err)
	}
}

// Await polls until check passes.
func (n *Node) Await(what string, check func() error) {
	n.t.Helper()
	labtest.Eventually(n.t, what, check)
}

// Sh runs a shell script on the node, with the arguments as $1 and so on, and gives its output.
func (n *Node) Sh(script string, args ...string) string {
	n.t.Helper()
	out, err := n.Run(n.t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...)
	n.Must(err)
	return out
}

// Write makes a file on the node, and the directories above it.
func (n *Node) Write(path, content string) {
	n.t.Helper()
	n.Must(n.WriteFile(n.t.Context(), path, []byte(content)))
}

// Read gives the content of a file on the node.
func (n *Node) Read(path string) string {
	n.t.Helper()
	content, err := n.ReadFile(n.t.Context(), path)
	n.Must(err)
	return string(content)
}

// Exists reports whether the node has this path.
func (n *Node) Exists(path string) bool {
	n.t.Helper()
	exists, err := n.Node.Exists(n.t.Context(), path)
	n.Must(err)
	return exists
}

// Backdate makes paths on the node, and all below them, an hour old.
func (n *Node) Backdate(paths ...string) {
	n.t.Helper()
	n.Sh(`find "$@" -xdev -exec touch -h -d '1 hour ago' {} +`, paths...)
}
