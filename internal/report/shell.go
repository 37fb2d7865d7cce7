package report

import (
	"fmt"
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w./:,@+-][\w./:,@+=-]*$`)

// PlainWord reports whether a shell takes the word as it is.
func PlainWord(word string) bool { return plainWord.MatchString(word) }

// ShellLine makes a command that a person can copy.
func ShellLine(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = ShellWord(word)
	}
	return strings.Join(quoted, " ")
}

// ShellWord quotes text from outside, so that it stays one word in a command that a person copies.
func ShellWord(word string) string {
	switch {
	case PlainWord(word):
		return word
	case Printable(word) == word:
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
