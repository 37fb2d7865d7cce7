package cmdutil

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/daemon"
)

// DaemonHelp ends the long help of a daemon.
const DaemonHelp = `
Every flag is also a variable: --log-level is SWAB_LOG_LEVEL. A flag wins over its variable.`

// DaemonFlags is what every long-running command takes.
type DaemonFlags struct {
	// Endpoints has its addresses filled in. The daemon adds the rest and gives it to daemon.Serve.
	Endpoints daemon.Endpoints
	logFormat daemon.LogFormat
	logLevel  daemon.LogLevel
}

// AddDaemonFlags also sets the command's PreRunE, which reads all of its flags from the environment.
func AddDaemonFlags(command *cobra.Command) *DaemonFlags {
	f := &DaemonFlags{Endpoints: daemon.Endpoints{MetricsAddress: ":8080", ProbeAddress: ":8081"}, logFormat: daemon.LogText}
	flags := command.Flags()
	flags.Var(&f.Endpoints.MetricsAddress, "metrics-bind-address", "where to serve /metrics; 0 turns it off")
	flags.Var(&f.Endpoints.ProbeAddress, "health-probe-bind-address", "where to serve /healthz and /readyz; 0 turns them off")
	flags.Var(&f.logFormat, "log-format", "text or json")
	flags.Var(&f.logLevel, "log-level", "debug, info, warn or error")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		return daemon.SetFromEnvironment(command.Flags(), os.Getenv)
	}
	return f
}

// StartLog gives the daemon's logger, which writes to stderr.
func (f *DaemonFlags) StartLog(command *cobra.Command) *slog.Logger {
	return daemon.StartLog(command.ErrOrStderr(), f.logFormat, f.logLevel)
}
