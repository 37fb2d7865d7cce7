package lab

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
)

const auditLogFile = "audit.log"

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- level: Metadata
`

// Request is one request that the API server received.
type Request struct {
	Verb, URI, UserAgent string
	// Code is the HTTP status, or 0 for a request that is still unanswered.
	Code int
	// Ended is when it was answered.
	Ended time.Time
}

type auditEvent struct {
	AuditID, Verb, RequestURI, UserAgent string
	ResponseStatus                       struct{ Code int }
	StageTimestamp                       time.Time
}

func (l *Lab) auditFlags() ([]string, error) {
	if !l.options.Audit {
		return nil, nil
	}
	policy := l.path("audit-policy.yaml")
	const neverRotate = "--audit-log-maxsize=1000000"
	flags := []string{"--audit-policy-file=" + policy, "--audit-log-path=" + l.path(auditLogFile), neverRotate}
	return flags, os.WriteFile(policy, []byte(auditPolicy), 0o644)
}

// Requests returns, oldest first, every request so far whose user agent has the given prefix.
// It needs Options.Audit.
func (l *Lab) Requests(userAgentPrefix string) ([]Request, error) {
	if !l.options.Audit {
		return nil, errors.New("this lab keeps no audit log: set Options.Audit")
	}
	// An answer reaches the client a moment before it reaches the log.
	for deadline := time.Now().Add(time.Second); ; time.Sleep(pollInterval) {
		requests, err := readRequests(l.path(auditLogFile), userAgentPrefix)
		if !slices.ContainsFunc(requests, func(r Request) bool { return r.Code == 0 }) || time.Now().After(deadline) {
			return requests, err
		}
	}
}

func readRequests(path, userAgentPrefix string) ([]Request, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()

	var requests []Request
	position := map[string]int{} // A request has an event for each of its stages.
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return requests, nil // A line with no end is still being written.
		}
		var event auditEvent
		if err := errors.Join(err, json.Unmarshal(line, &event)); err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		if !strings.HasPrefix(event.UserAgent, userAgentPrefix) {
			continue
		}
		if _, seen := position[event.AuditID]; !seen {
			position[event.AuditID] = len(requests)
			requests = append(requests, Request{Verb: event.Verb, URI: event.RequestURI, UserAgent: event.UserAgent})
		}
		request := &requests[position[event.AuditID]]
		request.Code, request.Ended = event.ResponseStatus.Code, event.StageTimestamp
	}
}
