package lab

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
)

// open holds this process's labs. A test binary runs no cleanups when it is interrupted, so the
// package closes them itself.
var open = struct {
	sync.Mutex
	labs        map[*Lab]bool
	interrupted bool
}{labs: map[*Lab]bool{}}

var watchSignals = sync.OnceFunc(func() {
	signals := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	go func() {
		received := <-signals
		closeAll()
		// Now let the signal do what it would have done, which is nothing if the program handles it.
		signal.Stop(signals)
		if self, err := os.FindProcess(os.Getpid()); err == nil {
			_ = self.Signal(received)
		}
	}()
})

func closeOnInterrupt(l *Lab) error {
	watchSignals()
	open.Lock()
	defer open.Unlock()
	if open.interrupted {
		return errors.New("interrupted")
	}
	open.labs[l] = true
	return nil
}

func forget(l *Lab) {
	open.Lock()
	defer open.Unlock()
	delete(open.labs, l)
}

func closeAll() {
	open.Lock()
	open.interrupted = true
	labs := slices.Collect(maps.Keys(open.labs))
	open.Unlock()
	for _, l := range labs {
		if err := l.Close(); err != nil {
			fmt.Fprintln(os.Stderr, "lab:", err)
		}
	}
}
