package view

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/report"
)

// Shell writes commands to paste into a POSIX shell.
type Shell struct {
	// Flags choose the cluster, so that a pasted command cannot go to another one.
	Flags []string
}

// Command quotes each word. The namespace may be empty.
func (s Shell) Command(program, namespace string, args ...string) string {
	words := slices.Concat([]string{program}, args)
	if namespace != "" {
		words = append(words, "-n", namespace)
	}
	words = append(words, s.Flags...)
	for i, word := range words {
		words[i] = quote(word)
	}
	return strings.Join(words, " ")
}

// Kubectl is a kubectl command on one object.
func (s Shell) Kubectl(verb string, o *owners.Object, args ...string) string {
	return s.Command("kubectl", o.Namespace, append([]string{verb, Name(o)}, args...)...)
}

var plainWord = regexp.MustCompile(`^[\w./:,@+-][\w./:,@+=-]*$`)

// Plain reports whether a shell takes the word as it is.
func Plain(word string) bool { return plainWord.MatchString(word) }

func quote(word string) string {
	switch {
	case Plain(word):
		return word
	case report.Printable(word) == word:
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	var escaped strings.Builder
	for _, b := range []byte(word) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' || b == '!' {
			fmt.Fprintf(&escaped, `\%03o`, b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return "$'" + escaped.String() + "'"
}
