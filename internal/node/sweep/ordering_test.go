//go:build simulation

package sweep

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// TestTheSimulationCatchesTheLossOfEachOrderingRule compiles this package with one rule taken out, through an overlay.
func TestTheSimulationCatchesTheLossOfEachOrderingRule(t *testing.T) {
	for _, rule := range orderingRules {
		t.Run(rule.name, func(t *testing.T) {
			changed, overlay := filepath.Join(t.TempDir(), rule.file), filepath.Join(t.TempDir(), "overlay.json")
			replace, _ := json.Marshal(struct{ Replace map[string]string }{map[string]string{rule.file: changed}})
			if os.WriteFile(changed, rule.takenOut(t), 0o644) != nil || os.WriteFile(overlay, replace, 0o644) != nil {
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
