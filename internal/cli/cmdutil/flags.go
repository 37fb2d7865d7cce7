package cmdutil

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/swab-gc/swab/internal/daemon"
)

// value is a flag of any type. kind names the value in help.
type value[T any] struct {
	target *T
	kind   string
	parse  func(string) (T, error)
}

func (v value[T]) String() string { return fmt.Sprint(*v.target) }
func (v value[T]) Type() string   { return v.kind }

func (v value[T]) Set(text string) error {
	parsed, err := v.parse(text)
	if err == nil {
		*v.target = parsed
	}
	return err
}

// Choice is a flag that takes one of two or more words.
func Choice[T ~string](target *T, kind string, choices ...T) pflag.Value {
	return value[T]{target, kind, func(text string) (T, error) {
		if slices.Contains(choices, T(text)) {
			return T(text), nil
		}
		want := string(choices[0])
		for _, choice := range choices[1 : len(choices)-1] {
			want += ", " + string(choice)
		}
		return "", fmt.Errorf("want %s or %s", want, choices[len(choices)-1])
	}}
}

// Duration is a flag that takes Go's syntax or bare seconds.
func Duration(target *time.Duration) pflag.Value {
	return value[time.Duration]{target, "duration", func(text string) (time.Duration, error) {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s"
		}
		duration, err := time.ParseDuration(text)
		if err != nil {
			return 0, errors.New("want a duration such as 90s, 10m or 1h30m, or a number of seconds")
		}
		if duration < 0 {
			return 0, errors.New("a duration cannot be negative")
		}
		return duration, nil
	}}
}

// AddDurationFlag adds a Duration with its default.
func AddDurationFlag(flags *pflag.FlagSet, target *time.Duration, name string, initial time.Duration, usage string) {
	*target = initial
	flags.Var(Duration(target), name, usage)
}

// AddSurgeFlags adds the two that swab drain and the controller share.
func AddSurgeFlags(flags *pflag.FlagSet, surge *bool, timeout *time.Duration, initial time.Duration) {
	flags.BoolVar(surge, "surge", false, "start a new pod first if a Deployment would have none ready, or if its PodDisruptionBudget can never allow the eviction")
	AddDurationFlag(flags, timeout, "surge-timeout", initial, "how long that pod gets to become available; after that the old one stays")
}

func address(target *daemon.Address) pflag.Value {
	return value[daemon.Address]{target, "address", func(text string) (daemon.Address, error) {
		_, port, splitErr := net.SplitHostPort(text)
		if _, err := strconv.ParseUint(port, 10, 16); daemon.Address(text) != daemon.Off && (splitErr != nil || err != nil) {
			return "", errors.New("want an address such as :8080 or 127.0.0.1:8080, or 0 for none")
		}
		return daemon.Address(text), nil
	}}
}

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
		_, err := SetFromEnvironment(command.Flags(), os.Getenv)
		return err
	}
	return f
}

// StartLog gives the daemon's logger, which writes to stderr.
func (f *DaemonFlags) StartLog(command *cobra.Command) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.logLevel)) // The flag takes only names that slog knows.
	return daemon.StartLog(command.ErrOrStderr(), f.logFormat == "json", level)
}

// SetFromEnvironment sets each flag that the command line left out from its variable, and gives those as NAME=VALUE.
// An empty variable counts as unset, because that is what a template with no value produces.
func SetFromEnvironment(flags *pflag.FlagSet, getenv func(string) string) (applied []string, first error) {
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
		applied = append(applied, variable+"="+value)
	})
	return applied, first
}
