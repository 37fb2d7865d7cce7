package machine

import (
	"fmt"
	"os"
	"syscall"
)

const (
	roleBoot   = "swab-lab-boot"
	roleInit   = "swab-lab-init"
	roleRemote = "swab-lab-remote"
)

// The descriptors that boot and init inherit.
const (
	lifelineFD = 3
	listenerFD = 4
)

// Init runs the helper that argv[0] names and exits, or returns if it names none.
func Init() {
	var code int
	var err error
	switch os.Args[0] {
	case roleBoot:
		err = boot(os.Args[1])
	case roleInit:
		err = serve()
	case roleRemote:
		code, err = remote(os.Args[1], os.Args[2:])
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		code = 255
	}
	// os.Exit would sleep for a second in a binary built with the race detector.
	syscall.Exit(code)
}

// self is a path to this binary that holds even if the file is replaced or deleted.
func self() string { return fmt.Sprintf("/proc/%d/exe", os.Getpid()) }

func socketIn(dir string) string { return dir + "/init.sock" }
