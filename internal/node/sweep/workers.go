//go:build linux

package sweep

import (
	"iter"
	"sync"
	"time"
)

const (
	// width is how many things of one kind are worked on at once.
	width = 8
	// patience is how long one of them may hold up the queue before the next starts beside it.
	patience = 2 * time.Second
)

func forEach[T any](items iter.Seq[T], work func(T)) {
	slots := make(chan struct{}, width)
	var group sync.WaitGroup
	for item := range items {
		slots <- struct{}{}
		group.Go(func() {
			slow := time.AfterFunc(patience, func() { <-slots })
			work(item)
			if slow.Stop() {
				<-slots
			}
		})
	}
	group.Wait()
}
