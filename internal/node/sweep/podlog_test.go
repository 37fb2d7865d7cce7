package sweep

import (
	"strings"
	"testing"
)

func FuzzParseLogDirName(f *testing.F) {
	for _, name := range []string{"default_web_" + testUID, "kube-system_etcd-a_" + testHash, "a_b_c_d", "a_b", "__", "", testUID} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		pod, uid, ok := parseLogDirName(name)
		if !ok || strings.Contains(name, "/") {
			return
		}
		if rebuilt := strings.Replace(pod, "/", "_", 1) + "_" + uid; rebuilt != name || uid == "" {
			t.Fatalf("%q gave pod %q and UID %q", name, pod, uid)
		}
	})
}

var logLinkNames = map[string][2]string{
	"web_default_side-car-" + testID + ".log":  {"default/web", testID},
	"web_default_main-" + testID[:20] + ".log": {"default/web", ""},
	"web_default_main-" + testID:               {}, "syslog.log": {}, "": {},
}

func TestParseLogLinkName(t *testing.T) {
	for name, want := range logLinkNames {
		if pod, id, ok := parseLogLinkName(name); [2]string{pod, id} != want || ok != (want[0] != "") {
			t.Errorf("%q gave %q, %q, %v", name, pod, id, ok)
		}
	}
}

func FuzzParseLogLinkName(f *testing.F) {
	for name := range logLinkNames {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		_, id, ok := parseLogLinkName(name)
		if id != "" && (!ok || len(id) != 64 || !strings.HasSuffix(name, id+".log")) {
			t.Fatalf("%q gave the id %q", name, id)
		}
	})
}
