//go:build linux && soak

package soak

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/swab-gc/swab/internal/kube/backoff"
)

// A daemon is started again whenever it ends, as a pod would be.
type daemon struct {
	log     string
	process atomic.Pointer[os.Process]
}

type commandFunc func(ctx context.Context, name string, args ...string) *exec.Cmd

func (s *soak) supervise(name string, command commandFunc, binary string, args ...string) *daemon {
	d := &daemon{log: filepath.Join(s.t.ArtifactDir(), name+".log")}
	log, err := os.Create(d.log)
	s.must(err)
	args = append(args, "--kubeconfig="+s.api.kubeconfig, "--log-format=json", "--metrics-bind-address=0", "--health-probe-bind-address=0")
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for ctx := s.t.Context(); ctx.Err() == nil; backoff.Sleep(ctx, time.Second/2) {
			cmd := command(ctx, binary, args...)
			if cmd.Stderr = log; cmd.Start() != nil {
				continue
			}
			d.process.Store(cmd.Process)
			// Above these are the codes for a kill, and for a node that is off.
			if _ = cmd.Wait(); ctx.Err() == nil && cmd.ProcessState.Exited() && cmd.ProcessState.ExitCode() < 128 {
				s.record.Violation("the %s ended by itself with %s:\n%s", name, cmd.ProcessState, d.tail())
			}
		}
	}()
	s.t.Cleanup(func() {
		<-ended
		if s.t.Failed() {
			s.t.Logf("the log of the %s ends with:\n%s", name, d.tail())
		}
		_ = log.Close()
	})
	return d
}

func (d *daemon) kill() {
	if process := d.process.Load(); process != nil {
		_ = process.Kill() // It may be down already.
	}
}

func (d *daemon) text() []byte {
	text, _ := os.ReadFile(d.log)
	return text
}

func (d *daemon) tail() []byte {
	text := d.text()
	return text[max(0, len(text)-3000):]
}

func (s *soak) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
