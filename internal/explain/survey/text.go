package survey

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/swab-gc/swab/internal/owners"
	"github.com/swab-gc/swab/internal/report"
)

// Kind names a type as kubectl get -o name does.
func Kind(t *owners.Type) string { return strings.TrimSuffix(strings.ToLower(t.Kind)+"."+t.Group, ".") }

// Name is an object's name as kubectl and swab take it.
func Name(o *owners.Object) string { return Kind(o.Type) + "/" + o.Name }

// NameFrom adds the object's namespace, unless that is the one being talked of.
func NameFrom(namespace string, o *owners.Object) string {
	if o.Namespace == "" || o.Namespace == namespace {
		return Name(o)
	}
	return Name(o) + " in " + o.Namespace
}

// Path is namespace/name, or the name alone.
func Path(o *owners.Object) string { return strings.TrimPrefix(o.Namespace+"/"+o.Name, "/") }

// Since gives an age as kubectl prints it.
func (v *View) Since(t time.Time) string { return duration.HumanDuration(max(v.Now.Sub(t), 0)) }

// Some joins the first few names, and counts the rest.
func Some(names []string) string {
	const shown = 3
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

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
