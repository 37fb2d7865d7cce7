package cli

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/pflag"
)

// durationValue is a flag that takes Go's syntax or bare seconds.
type durationValue time.Duration

func addDurationFlag(flags *pflag.FlagSet, target *time.Duration, name string, initial time.Duration, usage string) {
	*target = initial
	flags.Var((*durationValue)(target), name, usage)
}

func (d *durationValue) String() string { return time.Duration(*d).String() }

func (*durationValue) Type() string { return "duration" }

func (d *durationValue) Set(text string) error {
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
	*d = durationValue(duration)
	return nil
}
