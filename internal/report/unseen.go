package report

import "errors"

// Unseen is a source that could not be read. Nothing that depends on it was judged.
type Unseen struct {
	Source string `json:"source"`
	Error  string `json:"error"`
	Remedy string `json:"remedy,omitempty"`
}

// BlindError is a failure to see a source, with what a person can do about it.
type BlindError struct {
	Source string
	Err    error
	Remedy string
}

func (e *BlindError) Error() string { return e.Source + ": " + e.Err.Error() }

func (e *BlindError) Unwrap() error { return e.Err }

// UnseenFrom describes err. The source is used unless err names its own.
func UnseenFrom(source string, err error) Unseen {
	if blind, ok := errors.AsType[*BlindError](err); ok {
		return Unseen{Source: blind.Source, Error: blind.Err.Error(), Remedy: blind.Remedy}
	}
	return Unseen{Source: source, Error: err.Error()}
}

// Blind is the report of a run that could see nothing.
func Blind(source string, err error) Report {
	return Report{Unseen: []Unseen{UnseenFrom(source, err)}}
}
