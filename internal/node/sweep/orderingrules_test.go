package sweep

import (
	"bytes"
	"os"
	"testing"
)

// An orderingRule names the code that upholds a rule, and what is left without it.
type orderingRule struct{ name, file, code, replacement string }

var orderingRules = []orderingRule{
	{"candidates are listed before their owners", "pass.go", "all := p.list(ctx)\n\tv, err := p.readView(ctx)", "v, err := p.readView(ctx)\n\tall := p.list(ctx)"},
	{"a reservation is read when it is listed", "ipam.go", `if r.Unreadable != "" {`, `if r.File, _ = v.pass.readReservation(r.path()); r.Unreadable != "" {`},
	{"young things are left alone", "age.go", "o.minAge == 0 || age >= o.minAge", "true"},
	{"garbage is judged again before it is removed", "pass.go", "if f.Verdict != report.Garbage || f.Result == report.Paused {", "if f = first; false {"},
	{"that second verdict rests on recent answers", "view.go", "return age > ", "return false && age > "},
	{"a sandbox's containers are read again before its verdict", "sandbox.go", "if s.Containers, err = ", "if _, err = "},
	{"a reservation is compared once more under its lock", "ipam.go", "if now != r.File {", "if r.File = now; false {"},
}

// takenOut gives the rule's file without the rule.
func (r orderingRule) takenOut(t *testing.T) []byte {
	t.Helper()
	source, err := os.ReadFile(r.file)
	if err != nil || bytes.Count(source, []byte(r.code)) != 1 {
		t.Fatalf("%s does not have %q once: %v", r.file, r.code, err)
	}
	return bytes.Replace(source, []byte(r.code), []byte(r.replacement), 1)
}

// Only make simulate takes the rules out, so this tells whoever rewrites one to update the list.
func TestEachOrderingRuleCanBeTakenOut(t *testing.T) {
	for _, rule := range orderingRules {
		t.Run(rule.name, func(t *testing.T) { rule.takenOut(t) })
	}
}
