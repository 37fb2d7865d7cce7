// Package subprocess runs programs that end when this process does, even by kill -9.
package subprocess

import (
	"context"
	"errors"
	"os"
	"os/exec"
)

// watchdog leaves a subshell that kills the process group once descriptor 3 reaches its end.
// Unlike a parent-death signal this works on macOS too, and exec keeps the program's process id.
const watchdog = `(read -r _ <&3; kill -9 0) & exec "$@" 3<&-`

// Process is a running program.
type Process struct {
	process *os.Process
	done    chan struct{}
}

// Start runs argv in a process group of its own, with its output going to log.
func Start(argv, env []string, log *os.File) (*Process, error) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = readEnd.Close() }()

	cmd := exec.CommandContext(context.Background(), "/bin/sh", append([]string{"-c", watchdog, "sh"}, argv...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, log, log
	cmd.ExtraFiles = []*os.File{readEnd}
	if err := startInOwnGroup(cmd); err != nil {
		return nil, errors.Join(err, writeEnd.Close())
	}
	p := &Process{process: cmd.Process, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The log says why it ended.
		_ = writeEnd.Close()
		close(p.done)
	}()
	return p, nil
}

// PID returns the program's process id.
func (p *Process) PID() int { return p.process.Pid }

// Done is closed once the program has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Kill ends the program and waits until it is gone.
func (p *Process) Kill() error {
	if err := p.process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.done
	return nil
}
