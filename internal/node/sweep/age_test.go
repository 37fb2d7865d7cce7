package sweep

import (
	"strings"
	"testing"
	"time"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

func TestMinAge(t *testing.T) {
	usual, slow := state.Kubelet{}, state.Kubelet{RequestTimeout: 15 * time.Minute}
	byDefault := Options{MinAge: 10 * time.Minute, MinAgeIsDefault: true}
	for name, test := range map[string]struct {
		options Options
		kubelet state.Kubelet
		want    time.Duration
		warning string
	}{
		"the default stays on a usual node":   {byDefault, usual, 10 * time.Minute, ""},
		"the default rises on AKS":            {byDefault, slow, 30 * time.Minute, ""},
		"a given one at the floor is silent":  {Options{MinAge: 4 * time.Minute}, usual, 4 * time.Minute, ""},
		"a given one below the floor warns":   {Options{MinAge: 10 * time.Minute}, slow, 10 * time.Minute, "--min-age 10m0s is below 30m0s"},
		"zero keeps the words it always gave": {Options{}, usual, 0, "with --min-age 0, parts of a pod"},
	} {
		got, warning := test.options.minAge(test.kubelet), test.options.MinAgeWarning(test.kubelet)
		if got != test.want || !strings.HasPrefix(warning, test.warning) || (warning == "") != (test.warning == "") {
			t.Errorf("%s: got %s and %q", name, got, warning)
		}
	}
}

func TestTimesInTheFuture(t *testing.T) {
	o := &owners{asked: asked, minAge: 10 * time.Minute}
	for ahead, want := range map[time.Duration]string{
		-10 * time.Minute:               "garbage: gone",
		time.Second:                     "keep: gone, but it is younger than 10m0s",
		host.MaxClockStep:               "keep: gone, but /file is dated 1970-01-13T13:46:40Z, so the clock may just have been set back",
		host.MaxClockStep + time.Second: "garbage: gone; /file is dated 1970-01-13, which is too far in the future to count",
	} {
		f := o.checkAge(report.Finding{Verdict: report.Garbage, Message: "gone"}, "/file", asked.Add(ahead))
		if got := string(f.Verdict) + ": " + f.Message; got != want {
			t.Errorf("%s ahead: got %q, want %q", ahead, got, want)
		}
	}
}
