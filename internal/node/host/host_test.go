package host

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestBoundedGivesUpOnWorkThatIgnoresItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hang := make(chan int)
		defer close(hang)
		_, err := Bounded(t.Context(), time.Second, func(context.Context) (int, error) { return <-hang, nil })
		if err == nil || err.Error() != "no answer within 1s" {
			t.Errorf("got %v", err)
		}
	})
}
