package why

import (
	"encoding/json"

	"github.com/swab-gc/swab/internal/cluster/explain/survey"
	"github.com/swab-gc/swab/internal/cluster/owners"
)

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// patch is a command that fails, and changes nothing, if the object or the entry in question has been replaced.
func (t *Tracer) patch(o *owners.Object, operations ...operation) string {
	if t.manifest == "" {
		operations = append([]operation{{"test", "/metadata/uid", o.UID}}, operations...)
	}
	body := encode(operations...)
	if t.manifest != "" {
		local := survey.Shell{}.Command("kubectl", "", "patch", "--local", "--filename="+t.manifest, "--type=json", "-p", body, "-o", "yaml")
		return local + " | " + t.Command("kubectl", o.Namespace, "apply", "-f", "-")
	}
	return t.Kubectl("patch", o, "--type=json", "-p", body)
}

func encode(operations ...operation) string {
	body, _ := json.Marshal(operations) // The values are all strings.
	return string(body)
}
