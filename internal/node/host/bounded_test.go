package host

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkThatHangsIsNotStartedAgainUntilItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int32
		hang := make(chan int)
		try := func(group string, name int) error {
			_, err := Bounded(t.Context(), Call{group, fmt.Sprint(name)}, time.Second, func(context.Context) (int, error) {
				started.Add(1)
				return <-hang, nil
			})
			return err
		}
		if err := try("a", 0); !errors.Is(err, ErrHung) || err.Error() != "no answer within 1s" {
			t.Errorf("got %v", err)
		}
		if err := try("a", 0); !errors.Is(err, ErrHung) || started.Load() != 1 {
			t.Errorf("a second try gave %v, after %d starts", err, started.Load())
		}
		for name := range 100 {
			_ = try("a", name)
		}
		if err := try("a", 100); !errors.Is(err, ErrTooManyHung) || started.Load() != 32 {
			t.Errorf("got %v, after %d starts", err, started.Load())
		}
		if err := try("b", 0); !errors.Is(err, ErrHung) || started.Load() != 33 {
			t.Errorf("another group gave %v, after %d starts", err, started.Load())
		}
		close(hang)
		synctest.Wait()
		if err := errors.Join(try("a", 0), try("a", 100)); err != nil {
			t.Errorf("after the calls returned: %v", err)
		}
	})
}

func TestWorkThatHeedsItsContextDoesNotCountAsHung(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 2 {
			_, err := Bounded(t.Context(), Call{}, time.Second, func(ctx context.Context) (int, error) {
				<-ctx.Done()
				return 0, ctx.Err()
			})
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
		}
	})
}
