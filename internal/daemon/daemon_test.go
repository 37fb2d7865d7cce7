package daemon

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/klog/v2"
)

func TestClientLinesReachTheLog(t *testing.T) {
	defer klog.ClearLogger()
	var out strings.Builder
	StartLog(&out, true, slog.LevelWarn).Info("below the level")
	klog.ErrorS(errors.New("refused"), "watch failed")
	var line struct{ Level, Msg string }
	if err := json.Unmarshal([]byte(out.String()), &line); err != nil || line.Level != "ERROR" || line.Msg != "watch failed" {
		t.Errorf("the log is %q (%v)", &out, err)
	}
}

// serve gives the address of each path, as the log tells it.
func serve(t *testing.T, endpoints Endpoints) (addresses map[string]string, stop func()) {
	t.Helper()
	var out strings.Builder
	stop, err := Serve(t.Context(), slog.New(slog.NewTextHandler(&out, nil)), endpoints)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	addresses = map[string]string{}
	for _, match := range regexp.MustCompile(`path=(\S+) address=(\S+)`).FindAllStringSubmatch(out.String(), -1) {
		addresses[match[1]] = match[2]
	}
	return addresses, stop
}

func expectPage(t *testing.T, address, path string, status int, text string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status || !strings.Contains(string(body), text) {
		t.Errorf("%s: got %d %q (%v), want %d and %q", path, response.StatusCode, body, err, status, text)
	}
}

func TestServesMetricsAndProbesOnOneAddress(t *testing.T) {
	var ready atomic.Bool
	addresses, _ := serve(t, Endpoints{MetricsAddress: "127.0.0.1:0", ProbeAddress: "127.0.0.1:0", Metrics: NewRegistry(), Ready: func() error {
		if !ready.Load() {
			return errors.New("still listing")
		}
		return nil
	}})
	address := addresses["/metrics"]
	expectPage(t, address, "/metrics", http.StatusOK, "go_goroutines")
	expectPage(t, address, "/healthz", http.StatusOK, "ok")
	expectPage(t, address, "/readyz", http.StatusServiceUnavailable, "still listing")
	ready.Store(true)
	expectPage(t, address, "/readyz", http.StatusOK, "ok")
}

func TestZeroTurnsOneOff(t *testing.T) {
	addresses, _ := serve(t, Endpoints{MetricsAddress: Off, ProbeAddress: "127.0.0.1:0", Metrics: NewRegistry()})
	if address, found := addresses["/metrics"]; found {
		t.Errorf("metrics are served on %s", address)
	}
	expectPage(t, addresses["/healthz"], "/metrics", http.StatusNotFound, "")
}

func TestATakenPortIsAnErrorUntilItsServerStops(t *testing.T) {
	addresses, stop := serve(t, Endpoints{ProbeAddress: "127.0.0.1:0"})
	again := Endpoints{ProbeAddress: Address(addresses["/healthz"])}
	if _, err := Serve(t.Context(), slog.New(slog.DiscardHandler), again); err == nil || !strings.Contains(err.Error(), "cannot serve /healthz") {
		t.Errorf("got %v", err)
	}
	stop()
	serve(t, again)
}

func TestLogsKeepTextAsText(t *testing.T) {
	defer klog.ClearLogger()
	const name = "a\x1b[2J\u009b\u202e\x7f"
	for _, asJSON := range []bool{false, true} {
		var out strings.Builder
		StartLog(&out, asJSON, slog.LevelInfo).Info(name, "name", name, "error", errors.New(name))
		var line struct{ Name string }
		if strings.ContainsAny(out.String(), "\x1b\u009b\u202e\x7f") || asJSON && (json.Unmarshal([]byte(out.String()), &line) != nil || line.Name != name) {
			t.Errorf("the log is %q", &out)
		}
	}
}
