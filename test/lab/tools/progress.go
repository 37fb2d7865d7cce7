package tools

import (
	"fmt"
	"sync"
	"time"
)

// progress knows which fetches are still to come.
type progress struct {
	mutex  sync.Mutex
	toCome map[string]time.Duration
	// expected and taken sum up the fetches that have ended. They tell how fast this machine is.
	expected, taken time.Duration
}

// Expect says which programs Find will be asked for, so that each fetch can say how long is left for all of them.
func (c *Cache) Expect(names []string) {
	c.progress.mutex.Lock()
	defer c.progress.mutex.Unlock()
	c.progress.toCome = map[string]time.Duration{}
	for _, name := range names {
		if _, sources, _ := c.plan(name); len(sources) > 0 {
			c.progress.toCome[sources[0].folder] = sources[0].takes
		}
	}
}

// announce reports on a fetch now, and every few seconds until done is called.
func (c *Cache) announce(s source) (done func()) {
	began, verb := time.Now(), "downloading"
	if s.compiles {
		verb = "compiling"
	}
	_, _ = fmt.Fprintf(c.log, "lab: %s %s into %s; %s\n", verb, s.folder, c.Dir, c.progress.left(s, 0))
	stop := Remind(func() {
		_, _ = fmt.Fprintf(c.log, "lab: still %s %s; %s\n", verb, s.folder, c.progress.left(s, time.Since(began)))
	})
	return func() {
		stop()
		c.progress.mutex.Lock()
		defer c.progress.mutex.Unlock()
		delete(c.progress.toCome, s.folder)
		c.progress.expected, c.progress.taken = c.progress.expected+s.takes, c.progress.taken+time.Since(began)
	}
}

func (p *progress) left(current source, elapsed time.Duration) string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	pace := 1.0
	if p.expected > 0 {
		pace = float64(p.taken) / float64(p.expected)
	}
	var others time.Duration
	count := 0
	for folder, takes := range p.toCome {
		if folder != current.folder {
			others, count = others+takes, count+1
		}
	}
	// One that is overdue is taken to need half as long again.
	left := max(time.Duration(pace*float64(current.takes))-elapsed, elapsed/2) + time.Duration(pace*float64(others))
	if count == 0 {
		return TimeLeft(left)
	}
	return fmt.Sprintf("%d more to come, and %s", count, TimeLeft(left))
}

// TimeLeft words an estimate.
func TimeLeft(left time.Duration) string {
	return fmt.Sprintf("about %s left", max(left.Round(5*time.Second), 5*time.Second))
}

// Remind calls say every few seconds, until stop has returned.
func Remind(say func()) (stop func()) {
	ticker, stopped := time.NewTicker(15*time.Second), make(chan struct{})
	go func() {
		for {
			select {
			case <-ticker.C:
				say()
			case <-stopped:
				return
			}
		}
	}()
	return func() {
		ticker.Stop()
		stopped <- struct{}{}
	}
}
