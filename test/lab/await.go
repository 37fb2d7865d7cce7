package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

const (
	// awaitTimeout allows for several labs starting on a small, busy machine.
	awaitTimeout = 3 * time.Minute
	checkTimeout = 10 * time.Second
	pollInterval = 50 * time.Millisecond
	tailLines    = 20
)

// A watched program is the one to blame if a condition does not come true.
type watched struct {
	log  string
	done <-chan struct{}
}

// await polls check until it passes, the program ends or time runs out.
func (w watched) await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, awaitTimeout)
	defer cancel()
	for {
		checkCtx, cancelCheck := context.WithTimeout(ctx, checkTimeout)
		err := check(checkCtx)
		cancelCheck()
		if err == nil {
			return nil
		}
		select {
		case <-w.done:
			return withLog(fmt.Errorf("waiting for %s: the process ended", what), w.log)
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
			}
			return withLog(fmt.Errorf("waiting for %s: %w: %w", what, ctx.Err(), err), w.log)
		case <-time.After(pollInterval):
		}
	}
}

// withLog quotes the end of a log, which a failed start deletes.
func withLog(err error, log string) error {
	content, readErr := os.ReadFile(log)
	if readErr != nil {
		return errors.Join(err, readErr)
	}
	lines := strings.Split(strings.TrimSpace(string(content)), "\n")
	return fmt.Errorf("%w\n%s ends with:\n%s", err, log, strings.Join(lines[max(0, len(lines)-tailLines):], "\n"))
}

func openLog(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
}

func ended(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// answers returns a check that passes when a GET of url succeeds.
func answers(transport http.RoundTripper, url string) func(context.Context) error {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		request.Close = true
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s: %s", url, response.Status, body)
		}
		return err
	}
}
