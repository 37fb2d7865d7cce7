package sweep

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAViewIsNotReplacedDuringASlowRead(t *testing.T) {
	for name, c := range map[string]struct{ read, lasts time.Duration }{
		"a quick read": {0, time.Second},
		"a slow one":   {3 * time.Second, 7 * time.Second},
		"a hung one":   {time.Hour, 10 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			v := &view{owners: &owners{asked: time.Now()}}
			read := lazily(v, func() (bool, error) {
				time.Sleep(c.read)
				return true, nil
			})
			go func() { _, _ = read() }()
			const step = 7 * time.Millisecond
			for !v.expired() {
				time.Sleep(step)
			}
			if lasted := time.Since(v.asked); lasted < c.lasts || lasted > c.lasts+step {
				t.Errorf("with %s the view lasted %s, want %s", name, lasted, c.lasts)
			}
			time.Sleep(c.read)
		})
	}
}

func TestAReadDoesNotReviveAnExpiredView(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := &view{owners: &owners{asked: time.Now().Add(-8 * time.Second)}}
		expired, _ := lazily(v, func() (bool, error) { return v.expired(), nil })()
		if !expired {
			t.Error("answers that are 8 s old serve removals again")
		}
	})
}
