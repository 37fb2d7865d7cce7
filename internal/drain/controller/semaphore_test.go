package controller

import "testing"

func TestPermitsGoInTheOrderOfAsking(t *testing.T) {
	s := semaphore{size: 2}
	for _, step := range []struct {
		why, release, acquire string
		want                  bool
	}{
		{why: "the first gets a permit", acquire: "a", want: true},
		{why: "so does the second", acquire: "b", want: true},
		{why: "the third waits", acquire: "c"},
		{why: "a holder keeps its permit when it asks again", acquire: "a", want: true},
		{why: "a retry goes behind those who wait", release: "a", acquire: "a"},
		{why: "the one that waited longest is next", acquire: "c", want: true},
		{why: "leaving the line frees no permit", release: "a", acquire: "d"},
		{why: "a node that never asked frees none either", release: "x", acquire: "d"},
		{why: "the permit moves on", release: "b", acquire: "d", want: true},
	} {
		if s.release(step.release); s.acquire(step.acquire) != step.want {
			t.Fatalf("%s: the line is %q", step.why, s.line)
		}
	}
}
