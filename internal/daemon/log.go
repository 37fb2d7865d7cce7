package daemon

import (
	"errors"
	"io"
	"log/slog"
	"strings"

	"k8s.io/klog/v2"
)

// LogFormat is text or json. It is a flag value.
type LogFormat string

// The formats of a log. Both escape control characters.
const (
	LogText LogFormat = "text"
	LogJSON LogFormat = "json"
)

func (f *LogFormat) String() string { return string(*f) }

// Type names the value in help.
func (*LogFormat) Type() string { return "format" }

// Set parses the flag.
func (f *LogFormat) Set(text string) error {
	if format := LogFormat(text); format != LogText && format != LogJSON {
		return errors.New("want text or json")
	}
	*f = LogFormat(text)
	return nil
}

// LogLevel is the least severe level that is written. It is a flag value, and info when zero.
type LogLevel slog.Level

var levelNames = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
}

func (l *LogLevel) String() string { return strings.ToLower(slog.Level(*l).String()) }

// Type names the value in help.
func (*LogLevel) Type() string { return "level" }

// Set parses the flag.
func (l *LogLevel) Set(text string) error {
	level, known := levelNames[text]
	if !known {
		return errors.New("want debug, info, warn or error")
	}
	*l = LogLevel(level)
	return nil
}

// StartLog makes the process's logger and sends client-go's lines there too. Call it before starting any client.
func StartLog(out io.Writer, format LogFormat, level LogLevel) *slog.Logger {
	options := &slog.HandlerOptions{Level: slog.Level(level)}
	var handler slog.Handler = slog.NewTextHandler(out, options)
	if format == LogJSON {
		handler = slog.NewJSONHandler(out, options)
	}
	log := slog.New(handler)
	klog.SetSlogLogger(log)
	return log
}
