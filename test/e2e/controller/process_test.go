//go:build linux

package controller

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/swab-gc/swab/test/fixture"
)

// process is a running swab controller.
type process struct {
	cluster
	*fixture.Run
}

// controller sets up the listeners and the log through variables.
func (c cluster) controller(flags ...string) *process {
	c.t.Helper()
	command := c.Command(c.t.Context(), c.binary, append([]string{"controller"}, flags...)...)
	command.Env = append(command.Env, "SWAB_LOG_FORMAT=json", "SWAB_METRICS_BIND_ADDRESS=127.0.0.1:0", "SWAB_HEALTH_PROBE_BIND_ADDRESS=127.0.0.1:0")
	return &process{c, fixture.NewRun(c.t, command).Start()}
}

func (p *process) get(path string) (status int, body string) {
	p.t.Helper()
	p.AwaitText(`"path":"/readyz"`)
	serving := p.Log("serving")
	address := serving[slices.IndexFunc(serving, func(line fixture.LogLine) bool { return line.Path == path })].Address
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, "http://"+address+path, nil)
	p.must(err)
	response, err := (&http.Transport{DialContext: p.Config.Dial, DisableKeepAlives: true}).RoundTrip(request)
	p.must(err)
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	p.must(err)
	return response.StatusCode, string(content)
}

func (p *process) awaitPage(path string, status int, text string) {
	p.t.Helper()
	p.eventually(fmt.Sprintf("%s to give %d %q", path, status, text), func() error {
		got, body := p.get(path)
		return expect(got == status && strings.Contains(body, text), "it gives %d %q", got, body)
	})
}

func (p *process) awaitReady() *process {
	p.t.Helper()
	p.awaitPage("/readyz", http.StatusOK, "ok")
	return p
}

// metric sums the series that begin with prefix.
func (p *process) metric(prefix string) (sum float64) {
	p.t.Helper()
	_, page := p.get("/metrics")
	for line := range strings.Lines(page) {
		if fields := strings.Fields(line); strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			p.must(err)
			sum += value
		}
	}
	return sum
}

func (p *process) awaitMetric(prefix string, want float64) {
	p.t.Helper()
	p.eventually(fmt.Sprint(prefix, " to be ", want), func() error {
		got := p.metric(prefix)
		return expect(got == want, "it is %v", got)
	})
}

// awaitPasses lets the pod collector make a few more passes, in which it could do what it must not.
func (p *process) awaitPasses() {
	p.t.Helper()
	const passes = "swab_podgc_passes_total"
	want := p.metric(passes) + 3
	p.eventually("more passes", func() error { return expect(p.metric(passes) >= want, "too few") })
}

func expect(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}
