package machine

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// Command returns a command that stands in for argv on the machine: its streams, environment,
// directory, signals and exit code pass through, and if it is killed so is the program.
func (s Spec) Command(ctx context.Context, argv, env []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, self(), append([]string{socketIn(s.Dir)}, argv...)...)
	cmd.Args[0], cmd.Env, cmd.Dir = roleRemote, env, "/"
	// Unlike a kill, a hang-up lets Wait return only after the program is gone.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGHUP) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

func remote(socket string, argv []string) (int, error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2)
	dir, err := os.Getwd()
	if err != nil {
		return 0, err
	}
	p, err := start(context.Background(), socket, request{Argv: argv, Env: os.Environ(), Dir: dir}, [3]*os.File{os.Stdin, os.Stdout, os.Stderr})
	if err != nil {
		return 0, err
	}
	for {
		select {
		case <-p.done:
			return p.exitCode, p.lost
		case received := <-signals:
			_ = p.signal(forward(received.(syscall.Signal))) // It fails only once done is closed.
		}
	}
}

func forward(received syscall.Signal) signalRequest {
	if received == syscall.SIGHUP {
		return signalRequest{Signal: syscall.SIGKILL, Group: true}
	}
	// A terminal sends Ctrl-C to the whole group.
	return signalRequest{Signal: received, Group: received == syscall.SIGINT}
}
