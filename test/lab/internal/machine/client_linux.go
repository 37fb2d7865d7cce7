package machine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// signalTimeout is how long a program has to obey a signal.
const signalTimeout = 10 * time.Second

// process is the client's end of a connection to init.
type process struct {
	conn *net.UnixConn
	pid  int
	proc string // the machine's /proc, as the host reaches it
	done chan struct{}
	// These are set once done is closed.
	exitCode int
	lost     error
}

// Start runs a program on the machine, with its output going to log.
func (m *Machine) Start(ctx context.Context, argv, env []string, log *os.File) (Process, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer func() { _ = null.Close() }()
	p, err := start(ctx, socketIn(m.spec.Dir), request{Argv: argv, Env: env, Dir: "/"}, [3]*os.File{null, log, log})
	if err != nil {
		return nil, err
	}
	p.proc = m.Path("/proc")
	return p, nil
}

func start(ctx context.Context, socket string, req request, streams [3]*os.File) (*process, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, fmt.Errorf("the node is off: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	p := &process{conn: conn.(*net.UnixConn), done: make(chan struct{})}
	in := json.NewDecoder(conn)
	var answer started
	if err := errors.Join(sendStreams(p.conn, streams), json.NewEncoder(conn).Encode(req), in.Decode(&answer)); err != nil {
		return nil, errors.Join(fmt.Errorf("the node did not answer: %w", err), conn.Close())
	}
	if answer.Error != "" {
		return nil, errors.Join(errors.New(answer.Error), conn.Close())
	}
	p.pid = answer.PID
	go func() {
		if err := in.Decode(&p.exitCode); err != nil {
			p.lost = fmt.Errorf("the node went off: %w", err)
		}
		_ = conn.Close()
		close(p.done)
	}()
	return p, nil
}

func (p *process) signal(req signalRequest) error { return json.NewEncoder(p.conn).Encode(req) }

func (p *process) Done() <-chan struct{} { return p.done }

func (p *process) Stop(ctx context.Context) error {
	// Sending fails only if the program is gone, and then done is closed too.
	_ = p.signal(signalRequest{Signal: syscall.SIGTERM})
	_ = p.Thaw()
	kill := time.AfterFunc(signalTimeout, func() { _ = p.signal(signalRequest{Signal: syscall.SIGKILL}) })
	select {
	case <-p.done:
		kill.Stop()
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *process) Freeze() error {
	if err := p.signal(signalRequest{Signal: syscall.SIGSTOP}); err != nil {
		return err
	}
	proc, err := procfs.NewFS(p.proc)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(signalTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		entry, err := proc.Proc(p.pid)
		if err != nil {
			return err
		}
		if stat, err := entry.Stat(); err != nil || stat.State == "T" {
			return err
		}
	}
	return fmt.Errorf("process %d does not stop", p.pid)
}

func (p *process) Thaw() error { return p.signal(signalRequest{Signal: syscall.SIGCONT}) }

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
