//go:build linux

package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/coreos/go-systemd/v22/dbus"
)

// Systemd stops the units behind empty cgroups. It connects on first use.
type Systemd struct {
	mutex sync.Mutex
	conn  *dbus.Conn
}

// Release stops the unit that holds one of these copies of an empty cgroup, if there is one. systemd
// would make the cgroup of a unit that it holds again.
func (s *Systemd) Release(ctx context.Context, dirs []string) error {
	var units []string
	for _, dir := range dirs {
		if name := filepath.Base(dir); unitType(name) != "" && !slices.Contains(units, name) {
			units = append(units, name)
		}
	}
	if len(units) == 0 {
		return nil
	}
	conn, err := s.connect(ctx)
	if conn == nil {
		return err
	}
	for _, unit := range units {
		if err := release(ctx, conn, unit, dirs); err != nil {
			return fmt.Errorf("stopping unit %s: %w", unit, err)
		}
	}
	return nil
}

func release(ctx context.Context, conn *dbus.Conn, unit string, dirs []string) error {
	property, err := conn.GetUnitTypePropertyContext(ctx, unit, unitType(unit), "ControlGroup")
	if err != nil {
		return err
	}
	// A unit of this name with its cgroup elsewhere is not the one that was judged.
	cgroup, _ := property.Value.Value().(string)
	if cgroup == "" || !slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasSuffix(dir, cgroup) }) {
		return nil
	}
	// Unlike rmdir, a stop would kill a process that has just arrived.
	use, err := ReadCgroups(dirs)
	if err != nil {
		return err
	}
	if len(use.PIDs) > 0 {
		return errors.New("a process has entered its cgroup")
	}
	done := make(chan string, 1)
	if _, err := conn.StopUnitContext(ctx, unit, "fail", done); err != nil {
		return err
	}
	select {
	case result := <-done:
		if result != "done" {
			return fmt.Errorf("the job ended as %q", result)
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func unitType(name string) string {
	switch filepath.Ext(name) {
	case ".scope":
		return "Scope"
	case ".slice":
		return "Slice"
	default:
		return ""
	}
}

// connect gives no connection and no error on a machine without systemd.
func (s *Systemd) connect(ctx context.Context) (*dbus.Conn, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.conn != nil && s.conn.Connected() {
		return s.conn, nil
	}
	if _, err := os.Stat("/run/systemd/system"); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	// The connection serves later calls too, so it must outlive this one's deadline.
	conn, err := dbus.NewSystemdConnectionContext(context.WithoutCancel(ctx))
	if err != nil {
		return nil, errors.New("connecting to systemd: " + err.Error())
	}
	s.conn = conn
	return conn, nil
}

// Close drops the connection, unless a call that was given up on is still making it.
func (s *Systemd) Close() {
	if !s.mutex.TryLock() {
		return
	}
	defer s.mutex.Unlock()
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
}
