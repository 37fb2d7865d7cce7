package cmdutil

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/pflag"
)

// Duration is a flag that takes Go's syntax or bare seconds.
type Duration time.Duration

// AddDurationFlag adds a flag that takes Go's syntax or bare seconds.
func AddDurationFlag(flags *pflag.FlagSet, target *time.Duration, name string, initial time.Duration, usage string) {
	*target = initial
	flags.Var((*Duration)(target), name, usage)
}

// String gives the duration in Go's syntax.
func (d *Duration) String() string { return time.Duration(*d).String() }

// Type names the flag's value in help.
func (*Duration) Type() string { return "duration" }

// Set refuses a negative duration.
func (d *Duration) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	duration, err := time.ParseDuration(text)
	if err != nil {
		return errors.New("want a duration such as 90s, 10m or 1h30m, or a number of seconds")
	}
	if duration < 0 {
		return errors.New("a duration cannot be negative")
	}
	*d = Duration(duration)
	return nil
}
