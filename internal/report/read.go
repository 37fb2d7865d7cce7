package report

import (
	"encoding/json"
	"fmt"
	"slices"
)

// Parse reads a JSON document of any release. If that lacks the list "examined", its totals stand in.
func Parse(encoded []byte) (Report, error) {
	var document struct {
		header
		Findings []Finding
		Examined []Examined
		Totals   []Examined
		Unseen   []Unseen
		Detected *Detected
	}
	if err := json.Unmarshal(encoded, &document); err != nil {
		return Report{}, err
	}
	if document.APIVersion != apiVersion || document.Kind != "Report" {
		return Report{}, fmt.Errorf("it is a %q of %q, and not a Report of %s", document.Kind, document.APIVersion, apiVersion)
	}
	if document.Examined == nil {
		document.Examined = document.Totals
	}
	return Report{
		Node: document.Node, Outcome: document.Outcome, Detected: document.Detected,
		Findings: slices.Values(document.Findings), Examined: document.Examined, Unseen: document.Unseen,
	}, nil
}
