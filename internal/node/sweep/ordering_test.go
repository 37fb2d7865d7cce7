//go:build simulation

package sweep

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestTheSimulationCatchesTheLossOfEachOrderingRule compiles this package with one rule taken out, through an overlay.
func TestTheSimulationCatchesTheLossOfEachOrderingRule(t *testing.T) {
	for _, rule := range []struct{ name, file, code, replacement string }{
		{"candidates are listed before their owners", "pass.go", "all := p.list(ctx)\n\tv, err := p.readView(ctx)", "v, err := p.readView(ctx)\n\tall := p.list(ctx)"},
		{"a reservation is read when it is listed", "ipam.go", `if r.Unreadable != "" {`, `if r.File, _ = v.pass.readReservation(r.path()); r.Unreadable != "" {`},
		{"young things are left alone", "age.go", "o.minAge == 0 || age >= o.minAge", "true"},
		{"garbage is judged again before it is removed", "pass.go", "if f.Verdict != report.Garbage || f.Result == report.Paused {", "if f = first; false {"},
		{"that second verdict rests on recent answers", "view.go", "return time.Since(v.asked) > ", "return false && time.Since(v.asked) > "},
		{"a sandbox's containers are read again before its verdict", "sandbox.go", "if s.Containers, err = ", "if _, err = "},
		{"a reservation is compared once more under its lock", "ipam.go", "if now != r.File {", "if r.File = now; false {"},
	} {
		t.Run(rule.name, func(t *testing.T) {
			source, err := os.ReadFile(rule.file)
			if err != nil || strings.Count(string(source), rule.code) != 1 {
				t.Fatalf("%s does not have %q once: %v", rule.file, rule.code, err)
			}
			changed, overlay := filepath.Join(t.TempDir(), rule.file), filepath.Join(t.TempDir(), "overlay.json")
			replace, _ := json.Marshal(struct{ Replace map[string]string }{map[string]string{rule.file: changed}})
			if os.WriteFile(changed, []byte(strings.Replace(string(source), rule.code, rule.replacement, 1)), 0o644) != nil || os.WriteFile(overlay, replace, 0o644) != nil {
				t.Fatal("cannot write the overlay")
			}
			out, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-failfast", "-overlay", overlay, "-run=^TestSimulation$", "-lifecycles=200000").CombinedOutput()
			if violation := regexp.MustCompile(`violation with .*`).Find(out); violation != nil {
				t.Logf("%s", violation)
			} else {
				t.Errorf("it was not noticed:\n%s", out)
			}
		})
	}
}
