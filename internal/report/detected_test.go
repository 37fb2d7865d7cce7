package report

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

var testDetected = Detected{Distribution: "k3s", Runtime: "containerd 2", Socket: "/s", CgroupDriver: "systemd", MinAge: "10m0s", Kinds: []Coverage{
	{Kind: "a", Note: "left out"}, {Kind: "b", Examined: true}, {Kind: "c", Examined: true, Paths: []string{"/x", "/\x1b[2J\u202e"}, Note: "elsewhere"},
}}

func TestDetectedIsInEveryDocument(t *testing.T) {
	for _, format := range []Format{JSON, YAML} {
		var out strings.Builder
		var got struct{ Detected Detected }
		if err := (Report{Detected: &testDetected}).Write(&out, format); err != nil {
			t.Fatal(err)
		}
		err := yaml.Unmarshal([]byte(out.String()), &got)
		if diff := cmp.Diff(testDetected, got.Detected); err != nil || diff != "" || strings.ContainsAny(out.String(), "\x1b\u202e") {
			t.Errorf("%s: %v\n%s\n%q", format, err, diff, out.String())
		}
	}
}
