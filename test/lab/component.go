package lab

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/test/lab/internal/subprocess"
)

// A component is one program of the control plane.
type component struct {
	mu      sync.Mutex
	process *subprocess.Process
	log     string
}

// launch starts a component in the hub, unless it is running.
func (l *Lab) launch(c *component, name string, flags ...string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process != nil && !ended(c.process.Done()) {
		return nil
	}
	c.log = l.path(name + ".log")
	log, err := openLog(c.log)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	// Little of the caller's environment: proxy settings and ETCD_ variables would misdirect them.
	env := []string{"PATH=" + os.Getenv("PATH")}
	if name == "etcd" {
		env = append(env, "ETCD_UNSUPPORTED_ARCH="+runtime.GOARCH) // 3.4 refuses arm64 without it.
	}
	c.process, err = subprocess.Start(l.hub.Enter(append([]string{l.path("bin", name)}, flags...)...), env, log)
	return err
}

func (c *component) kill() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process == nil {
		return nil
	}
	return c.process.Kill()
}

// pid is 0 unless the component is running.
func (c *component) pid() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process == nil || ended(c.process.Done()) {
		return 0
	}
	return c.process.PID()
}

func (c *component) await(ctx context.Context, what string, check func(context.Context) error) error {
	c.mu.Lock()
	program := watched{log: c.log, done: c.process.Done()}
	c.mu.Unlock()
	return program.await(ctx, what, check)
}

// awaitEndpoint waits for a health endpoint of a component, at a URL on the hub's loopback address.
func (l *Lab) awaitEndpoint(ctx context.Context, c *component, scheme string, port int, path string) error {
	transport, err := rest.TransportFor(l.Config)
	if err != nil {
		return err
	}
	url := fmt.Sprintf("%s://127.0.0.1:%d%s", scheme, port, path)
	return c.await(ctx, url, answers(transport, url))
}
