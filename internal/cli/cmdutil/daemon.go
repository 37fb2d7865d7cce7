package cmdutil

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/swab-gc/swab/internal/daemon"
)

// DaemonHelp ends the long help of a daemon.
const DaemonHelp = `
Every flag is also a variable: --log-level is SWAB_LOG_LEVEL. A flag wins over its variable.`

// DaemonFlags is what every long-running command takes.
type DaemonFlags struct {
	// Endpoints has its addresses filled in. The daemon adds the rest and gives it to daemon.Serve.
	Endpoints           daemon.Endpoints
	logFormat, logLevel string
}

// AddDaemonFlags also sets the command's PreRunE, which reads all of its flags from the environment.
func AddDaemonFlags(command *cobra.Command) *DaemonFlags {
	f := &DaemonFlags{Endpoints: daemon.Endpoints{MetricsAddress: ":8080", ProbeAddress: ":8081"}, logFormat: "text", logLevel: "info"}
	flags := command.Flags()
	flags.Var(address(&f.Endpoints.MetricsAddress), "metrics-bind-address", "where to serve /metrics; 0 turns it off")
	flags.Var(address(&f.Endpoints.ProbeAddress), "health-probe-bind-address", "where to serve /healthz and /readyz; 0 turns them off")
	flags.Var(Choice(&f.logFormat, "format", "text", "json"), "log-format", "text or json")
	flags.Var(Choice(&f.logLevel, "level", "debug", "info", "warn", "error"), "log-level", "debug, info, warn or error")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		return setFromEnvironment(command.Flags(), os.Getenv)
	}
	return f
}

// StartLog gives the daemon's logger, which writes to stderr.
func (f *DaemonFlags) StartLog(command *cobra.Command) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.logLevel)) // The flag takes only names that slog knows.
	return daemon.StartLog(command.ErrOrStderr(), f.logFormat == "json", level)
}

// setFromEnvironment sets each flag that the command line left out from its variable.
// An empty variable counts as unset, because that is what a template with no value produces.
func setFromEnvironment(flags *pflag.FlagSet, getenv func(string) string) error {
	var first error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "SWAB_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := getenv(variable)
		if first != nil || flag.Changed || flag.Name == "help" || value == "" {
			return
		}
		err := flags.Set(flag.Name, value)
		if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
			err = invalid.Unwrap()
		}
		if err != nil {
			first = fmt.Errorf("invalid value %q in %s: %w", value, variable, err)
		}
	})
	return first
}
