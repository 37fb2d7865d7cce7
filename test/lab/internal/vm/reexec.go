package vm

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

const (
	// GuestProgram is where Format puts the running binary. The machine's system must start it.
	GuestProgram = "/usr/local/sbin/swab-lab-guest"
	roleClient   = "swab-lab-client"

	// codeLost is the exit code of a program that could not run, or whose machine went off.
	codeLost = 255
)

// Init runs the helper that argv[0] names and exits, or returns if it names none.
func Init() {
	var code int
	var err error
	switch os.Args[0] {
	case GuestProgram:
		err = serve()
	case roleClient:
		code, err = standIn(os.Args[1], os.Args[2:])
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		code = codeLost
	}
	os.Exit(code)
}

// Command returns a command that stands in for argv on the machine: its streams, environment,
// directory, signals and exit code pass through, and if it is killed so is the program.
func (s Spec) Command(ctx context.Context, argv, env []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, fmt.Sprintf("/proc/%d/exe", os.Getpid()), append([]string{s.socket()}, argv...)...)
	cmd.Args[0], cmd.Env, cmd.Dir = roleClient, env, "/"
	return cmd
}

func standIn(socket string, argv []string) (int, error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	dir, err := os.Getwd()
	if err != nil {
		return 0, err
	}
	c := call{socket: socket, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, signals: signals}
	return c.run(context.Background(), request{Argv: argv, Env: os.Environ(), Dir: dir})
}
