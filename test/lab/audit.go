package lab

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"sync"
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
	reader, _ := l.auditReaders.LoadOrStore(userAgentPrefix, &auditReader{position: map[string]int{}})
	// An answer reaches the client a moment before it reaches the log.
	for deadline := time.Now().Add(time.Second); ; time.Sleep(pollInterval) {
		requests, err := reader.(*auditReader).read(l.path(auditLogFile), userAgentPrefix)
		if !slices.ContainsFunc(requests, func(r Request) bool { return r.Code == 0 }) || time.Now().After(deadline) {
			return requests, err
		}
	}
}

// An auditReader decodes each of one client's lines once, since that is slow under the race detector.
type auditReader struct {
	mu       sync.Mutex
	offset   int64
	requests []Request
	// position is by audit ID, since a request has an event for each of its stages.
	position map[string]int
}

func (r *auditReader) read(path, userAgentPrefix string) ([]Request, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()

	wanted := []byte(`"userAgent":"` + userAgentPrefix)
	for lines := bufio.NewReader(io.NewSectionReader(file, r.offset, math.MaxInt64)); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return slices.Clone(r.requests), nil // A line with no end is still being written.
		}
		if err == nil && bytes.Contains(line, wanted) {
			err = r.add(line)
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		r.offset += int64(len(line))
	}
}

func (r *auditReader) add(line []byte) error {
	var event auditEvent
	if err := json.Unmarshal(line, &event); err != nil {
		return err
	}
	if _, seen := r.position[event.AuditID]; !seen {
		r.position[event.AuditID] = len(r.requests)
		r.requests = append(r.requests, Request{Verb: event.Verb, URI: event.RequestURI, UserAgent: event.UserAgent})
	}
	request := &r.requests[r.position[event.AuditID]]
	request.Code, request.Ended = event.ResponseStatus.Code, event.StageTimestamp
	return nil
}
