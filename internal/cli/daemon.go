package cli

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/daemon"
)

// daemonHelp ends the long help of a daemon.
const daemonHelp = `
Every flag is also a variable: --log-level is SWAB_LOG_LEVEL. A flag wins over its variable.`

// daemonFlags is what every long-running command takes.
type daemonFlags struct {
	// endpoints has its addresses filled in. The daemon adds the rest and gives it to daemon.Serve.
	endpoints daemon.Endpoints
	logFormat daemon.LogFormat
	logLevel  daemon.LogLevel
}

// addDaemonFlags also sets the command's PreRunE, which reads all of its flags from the environment.
func addDaemonFlags(command *cobra.Command) *daemonFlags {
	f := &daemonFlags{endpoints: daemon.Endpoints{MetricsAddress: ":8080", ProbeAddress: ":8081"}, logFormat: daemon.LogText}
	flags := command.Flags()
	flags.Var(&f.endpoints.MetricsAddress, "metrics-bind-address", "where to serve /metrics; 0 turns it off")
	flags.Var(&f.endpoints.ProbeAddress, "health-probe-bind-address", "where to serve /healthz and /readyz; 0 turns them off")
	flags.Var(&f.logFormat, "log-format", "text or json")
	flags.Var(&f.logLevel, "log-level", "debug, info, warn or error")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		return daemon.SetFromEnvironment(command.Flags(), os.Getenv)
	}
	return f
}

func (f *daemonFlags) startLog(command *cobra.Command) *slog.Logger {
	return daemon.StartLog(command.ErrOrStderr(), f.logFormat, f.logLevel)
}
