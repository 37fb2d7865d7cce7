package cmdutil

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/swab-gc/swab/internal/daemon"
)

func TestVariablesFillInWhatTheCommandLineLeftOut(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	given, fromVariable, untouched := flags.Int("given", 1, ""), flags.Int("from-variable", 1, ""), flags.Int("untouched", 1, "")
	list := flags.StringSlice("list", []string{"default"}, "")
	if err := flags.Parse([]string{"--given=2"}); err != nil {
		t.Fatal(err)
	}
	variables := map[string]string{"SWAB_GIVEN": "nonsense", "SWAB_FROM_VARIABLE": "3", "SWAB_LIST": "a,b"}
	if _, err := SetFromEnvironment(flags, func(name string) string { return variables[name] }); err != nil {
		t.Fatal(err)
	}
	if *given != 2 || *fromVariable != 3 || *untouched != 1 || !cmp.Equal(*list, []string{"a", "b"}) {
		t.Errorf("got %d, %d, %d and %q", *given, *fromVariable, *untouched, *list)
	}
}

func TestABadValueNamesItsVariable(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Var(Choice(new(string), "format", "text", "json"), "log-format", "")
	_, err := SetFromEnvironment(flags, func(string) string { return "xml" })
	if want := `invalid value "xml" in SWAB_LOG_FORMAT: want text or json`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestAddresses(t *testing.T) {
	for text, valid := range map[string]bool{
		"0": true, ":8080": true, "127.0.0.1:0": true, "[::1]:80": true,
		"": false, "8080": false, ":": false, ":65536": false, "http://a:1": false,
	} {
		if err := address(new(daemon.Address)).Set(text); (err == nil) != valid {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestAChoiceTakesOnlyItsWords(t *testing.T) {
	mode := "report"
	flag := Choice(&mode, "mode", "off", "report", "evict", "delete")
	for _, text := range []string{"", "Evict", "remove"} {
		if err := flag.Set(text); err == nil || err.Error() != "want off, report, evict or delete" || mode != "report" {
			t.Errorf("%q: got %v, and the mode is %q", text, err, mode)
		}
	}
	if err := flag.Set("evict"); err != nil || flag.String() != "evict" {
		t.Errorf("got %v, and the mode is %q", err, mode)
	}
}
