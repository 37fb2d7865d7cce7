package cmdutil

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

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

func address(target *daemon.Address) pflag.Value {
	return value[daemon.Address]{target, "address", func(text string) (daemon.Address, error) {
		_, port, splitErr := net.SplitHostPort(text)
		if _, err := strconv.ParseUint(port, 10, 16); daemon.Address(text) != daemon.Off && (splitErr != nil || err != nil) {
			return "", errors.New("want an address such as :8080 or 127.0.0.1:8080, or 0 for none")
		}
		return daemon.Address(text), nil
	}}
}
