package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/swab-gc/swab/test/lab/internal/machine"
	"github.com/swab-gc/swab/test/lab/internal/network"
)

// namespaces is the hardware of a node that shares this machine's kernel and /usr.
type namespaces struct {
	node    *Node
	spec    machine.Spec
	machine atomic.Pointer[machine.Machine]
}

func newNamespaces(n *Node) *namespaces {
	return &namespaces{node: n, spec: machine.Spec{
		Hostname: n.Name,
		Dir:      n.dir,
		Cgroup:   filepath.Base(n.lab.Dir) + "-" + n.Name,
		ReadOnly: slices.Concat(n.lab.programs.hostPaths(), n.lab.options.Share),
		Writable: []string{n.lab.Dir},
	}}
}

func (h *namespaces) install(context.Context) error {
	d := disk{node: h.node, root: h.spec.Disk()}
	var errs []error
	for _, dir := range []string{"/root", "/tmp", "/var/log", "/var/tmp"} {
		errs = append(errs, os.MkdirAll(d.path(dir), 0o755))
	}
	return errors.Join(errors.Join(errs...),
		os.Chmod(d.path("/tmp"), fs.ModeSticky|0o777),
		os.Chmod(d.path("/var/tmp"), fs.ModeSticky|0o777),
		// Relative, so that Path stays inside the node.
		os.Symlink("../run", d.path("/var/run")),
		d.writeFiles("namespaces", "${CGROUP_DRIVER}", "cgroupfs", "${SYSTEMD_CGROUP}", "false"))
}

func (h *namespaces) powerOn(context.Context) error {
	booted, err := machine.Boot(h.spec)
	if err != nil {
		return err
	}
	h.machine.Store(booted)
	if err := h.node.lab.network.AddVeth(h.node.number, booted.PID()); err != nil {
		return withLog(err, h.spec.Console())
	}
	return nil
}

func (h *namespaces) powerOff() error {
	if booted := h.machine.Load(); booted != nil {
		return booted.PowerOff()
	}
	return nil
}

func (h *namespaces) command(ctx context.Context, argv, env []string) *exec.Cmd {
	return h.spec.Command(ctx, argv, env)
}

func (h *namespaces) launch(ctx context.Context, program string) (machine.Process, error) {
	n := h.node
	log, err := openLog(n.log(program))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	argv := []string{n.lab.path("bin", program)}
	if program == "kubelet" {
		argv = n.kubeletCommand()
	}
	process, err := h.machine.Load().Start(ctx, argv, n.env(), log)
	if err != nil {
		return nil, withLog(fmt.Errorf("start %s on %s: %w", program, n.Name, err), h.spec.Console())
	}
	return process, nil
}

func (h *namespaces) dial(ctx context.Context, protocol, address string) (net.Conn, error) {
	if protocol == "unix" {
		return new(net.Dialer).DialContext(ctx, protocol, h.path(address))
	}
	return network.DialFrom(ctx, h.machine.Load().PID(), protocol, address)
}

func (h *namespaces) path(p string) string { return h.machine.Load().Path(p) }

func (h *namespaces) ReadFile(_ context.Context, path string) ([]byte, error) {
	return os.ReadFile(h.path(path))
}

func (h *namespaces) WriteFile(_ context.Context, path string, content []byte) error {
	return writeFile(h.path(path), content, 0o755)
}

func (h *namespaces) Exists(_ context.Context, path string) (bool, error) {
	_, err := os.Lstat(h.path(path))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// Path returns the node's path p as this process can reach it, until the next reboot. It is not for a Virtual node.
// An absolute symbolic link on the way would lead to this machine's files, not the node's.
func (n *Node) Path(p string) string { return n.hardware.(*namespaces).path(p) }
