package vm

import "context"

// Unit is a service that the machine's systemd runs.
type Unit struct {
	spec Spec
	name string
	done chan struct{}
}

// Start starts a service, and does not wait for it.
func (m *Machine) Start(name string) *Unit {
	u := &Unit{spec: m.spec, name: name, done: make(chan struct{})}
	go func() {
		_ = u.systemctl(m.power, "start", "--wait") // The service's log says why it ended.
		close(u.done)
	}()
	return u
}

// Done is closed once the service has ended.
func (u *Unit) Done() <-chan struct{} { return u.done }

// Stop returns once the service is gone.
func (u *Unit) Stop(ctx context.Context) error {
	if err := u.systemctl(ctx, "stop"); err != nil {
		return err
	}
	select {
	case <-u.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Freeze suspends the service's main process.
func (u *Unit) Freeze() error {
	return u.systemctl(context.Background(), "kill", "--kill-whom=main", "--signal=STOP")
}

// Thaw undoes Freeze.
func (u *Unit) Thaw() error {
	return u.systemctl(context.Background(), "kill", "--kill-whom=main", "--signal=CONT")
}

func (u *Unit) systemctl(ctx context.Context, args ...string) error {
	_, err := u.spec.Run(ctx, nil, append(append([]string{"systemctl"}, args...), u.name)...)
	return err
}
