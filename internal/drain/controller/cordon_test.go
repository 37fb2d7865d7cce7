package controller

import (
	"testing"
	"time"
)

func TestDecide(t *testing.T) {
	for name, test := range map[string]struct {
		node
		before, want task
	}{
		"plain":                                  {node{}, nothing, nothing},
		"marked":                                 {node{marked: true}, nothing, empty},
		"marked and kept":                        {node{marked: true, keep: true, tainted: true}, empty, exempt},
		"a leftover taint":                       {node{tainted: true}, nothing, tidy},
		"a leftover taint on a kept node":        {node{tainted: true, keep: true}, nothing, tidy},
		"uncordoned under a killed swab drain":   {node{tainted: true, heldUntil: 1}, nothing, tidy},
		"drained by a person":                    {node{cordoned: true, tainted: true}, nothing, nothing},
		"drained by a person after a tidy":       {node{cordoned: true, tainted: true}, tidy, nothing},
		"lost its mark, and stays cordoned":      {node{cordoned: true, tainted: true}, empty, undo},
		"lost its mark while a person drains it": {node{cordoned: true, tainted: true, heldUntil: 1}, empty, nothing},
	} {
		if got := decide(test.node, test.before); got != test.want {
			t.Errorf("%s: got task %d, want %d", name, got, test.want)
		}
	}
}

func TestSlots(t *testing.T) {
	s, a, b, c := newSlots(1), new(ticket), new(ticket), new(ticket)
	now := time.Now()
	expect := func(why string, who *ticket, want bool) {
		t.Helper()
		if got := s.take(who, time.Second, now); got != want {
			t.Fatalf("%s: take gave %v", why, got)
		}
	}
	expect("the first gets the slot", a, true)
	expect("the second waits", b, false)
	s.leave(a)
	expect("a retry goes behind those who wait", a, false)
	expect("the longest waiter is next", b, true)

	s.extend(b, time.Time{})
	now = now.Add(time.Hour)
	expect("a node whose pods are stopping keeps its slot", a, false)
	expect("and may go on", b, true)

	s.extend(b, now.Add(time.Millisecond))
	now = now.Add(time.Second)
	expect("asking again does not renew a term", b, false)
	expect("so the slot moves on", a, true)

	s.leave(a)
	expect("the slot is kept for the one in front", c, false)
	now = now.Add(patience + time.Second)
	expect("but not once that has stopped asking", c, true)
}
