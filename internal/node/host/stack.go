package host

// GrowStack is for the start of a short-lived goroutine. Growing a stack that is in use means adjusting each of its frames,
// which took a sixth of the CPU time of the CacheFlood benchmark.
//
//go:noinline
func GrowStack() {
	var frame [12 << 10]byte
	keep(frame[:])
}

//go:noinline
func keep([]byte) {}
