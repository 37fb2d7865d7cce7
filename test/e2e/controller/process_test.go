//go:build linux

package controller

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// process is a running swab.
type process struct {
	cluster
	command *exec.Cmd
	logFile string
	exited  chan struct{}
}

// logLine is what the tests read of a line of the log.
type logLine struct{ Msg, Path, Address, Pod, Node, Action string }

// controller starts swab controller, whose listeners and log are set up through variables.
func (c cluster) controller(flags ...string) *process {
	c.t.Helper()
	return c.swab(append([]string{"controller"}, flags...)...)
}

func (c cluster) swab(args ...string) *process {
	c.t.Helper()
	p := &process{cluster: c, logFile: filepath.Join(c.t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(p.logFile)
	c.must(err)
	defer log.Close()
	p.command = c.Command(c.t.Context(), c.binary, args...)
	p.command.Env = append(p.command.Env, "GORACE=atexit_sleep_ms=0", "SWAB_LOG_FORMAT=json",
		"SWAB_METRICS_BIND_ADDRESS=127.0.0.1:0", "SWAB_HEALTH_PROBE_BIND_ADDRESS=127.0.0.1:0")
	p.command.Stdout, p.command.Stderr = log, log
	c.must(p.command.Start())
	go func() {
		defer close(p.exited)
		_ = p.command.Wait()
	}()
	c.t.Cleanup(func() {
		<-p.exited
		if strings.Contains(p.log(), "DATA RACE") {
			c.t.Error("the race detector found a race")
		}
		if c.t.Failed() {
			c.t.Logf("swab %s:\n%s", strings.Join(args, " "), p.log())
		}
	})
	return p
}

func (p *process) log() string {
	content, err := os.ReadFile(p.logFile)
	p.must(err)
	return string(content)
}

// lines gives the lines of the log that have this message.
func (p *process) lines(message string) (found []logLine) {
	for text := range strings.Lines(p.log()) {
		var line logLine
		if json.Unmarshal([]byte(text), &line) == nil && line.Msg == message {
			found = append(found, line)
		}
	}
	return found
}

func (p *process) awaitLog(text string) {
	p.t.Helper()
	p.eventually("the log to say "+text, func() error { return expect(strings.Contains(p.log(), text), "it does not") })
}

func (p *process) signal(signal syscall.Signal) { p.must(p.command.Process.Signal(signal)) }

func (p *process) wait() int {
	p.t.Helper()
	p.eventually("swab to exit", func() error {
		select {
		case <-p.exited:
			return nil
		default:
			return expect(false, "it still runs")
		}
	})
	return p.command.ProcessState.ExitCode()
}

func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	if code := p.wait(); code != 0 {
		p.t.Errorf("exit %d after SIGTERM", code)
	}
}

func (p *process) get(path string) (status int, body string) {
	p.t.Helper()
	p.awaitLog(`"path":"/readyz"`)
	serving := p.lines("serving")
	address := serving[slices.IndexFunc(serving, func(line logLine) bool { return line.Path == path })].Address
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
