//go:build linux

package collect

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/swab-gc/swab/test/scene"
)

// process is a running swab controller.
type process struct {
	kill func()
	log  func() string
}

func (c cluster) startController(flags ...string) process {
	c.t.Helper()
	log, err := os.Create(filepath.Join(c.t.TempDir(), "log"))
	c.must(err)
	defer log.Close()
	args := []string{"controller", "--enable-garbage-collector", "--metrics-bind-address=0", "--health-probe-bind-address=0"}
	command := c.Command(c.t.Context(), scene.Checked(c.t), append(args, flags...)...)
	command.Stdout, command.Stderr = log, log
	c.must(command.Start())
	p := process{
		kill: func() { _, _ = command.Process.Kill(), command.Wait() },
		log: func() string {
			content, err := os.ReadFile(log.Name())
			c.must(err)
			return string(content)
		},
	}
	c.t.Cleanup(func() {
		if p.kill(); strings.Contains(p.log(), "DATA RACE") {
			c.t.Error("the race detector found a race")
		}
		if c.t.Failed() {
			c.t.Logf("swab %s:\n%s", strings.Join(flags, " "), p.log())
		}
	})
	return p
}
