// Package daemon holds what the long-running commands share: settings from the environment, logs, metrics and probes.
package daemon

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// Variable gives the name of the environment variable that stands for a flag.
func Variable(flag string) string {
	return "SWAB_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// SetFromEnvironment sets each flag that the command line left out from its variable.
// An empty variable counts as unset, because that is what a template with no value produces.
func SetFromEnvironment(flags *pflag.FlagSet, getenv func(string) string) error {
	var first error
	flags.VisitAll(func(flag *pflag.Flag) {
		value := getenv(Variable(flag.Name))
		if first != nil || flag.Changed || flag.Name == "help" || value == "" {
			return
		}
		err := flags.Set(flag.Name, value)
		if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
			err = invalid.Unwrap()
		}
		if err != nil {
			first = fmt.Errorf("invalid value %q in %s: %w", value, Variable(flag.Name), err)
		}
	})
	return first
}
