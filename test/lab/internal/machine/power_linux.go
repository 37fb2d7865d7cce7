package machine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// powerOffTimeout allows for a full node on a busy machine.
const powerOffTimeout = time.Minute

// Boot starts a machine with no network links. Programs started on it wait until it is up.
// It dies with this process, after which Release removes its cgroups.
func Boot(spec Spec) (*Machine, error) {
	cgroups, err := makeCgroups(spec)
	if err != nil {
		return nil, err
	}
	plan, err := json.Marshal(bootPlan{Spec: spec, Cgroups: cgroups})
	if err != nil {
		return nil, err
	}
	console, err := os.OpenFile(spec.Console(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer func() { _ = console.Close() }()
	listener, err := listen(socketIn(spec.Dir))
	if err != nil {
		return nil, err
	}
	defer func() { _ = listener.Close() }()
	farEnd, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = farEnd.Close() }()

	cmd := exec.CommandContext(context.Background(), self(), string(plan))
	cmd.Args[0], cmd.Env = roleBoot, []string{}
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = console, console, []*os.File{farEnd, listener}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid:     true,
		Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	m := &Machine{spec: spec, init: cmd.Process, lifeline: lifeline, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The console says why it ended.
		close(m.done)
	}()
	return m, nil
}

// PowerOff kills every process of the machine at once and removes its cgroups.
func (m *Machine) PowerOff() error {
	_ = m.lifeline.Close()
	if err := m.init.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	if err := Release(m.spec.Dir); err != nil {
		return err
	}
	select {
	case <-m.done:
		return nil
	case <-time.After(powerOffTimeout):
		return fmt.Errorf("process %d, the init of %s, does not end", m.init.Pid, m.spec.Hostname)
	}
}

func listen(path string) (*os.File, error) {
	if err := os.RemoveAll(path); err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	defer func() { _ = listener.Close() }()
	return listener.File()
}
