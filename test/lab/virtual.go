package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/swab-gc/swab/test/lab/internal/machine"
	"github.com/swab-gc/swab/test/lab/internal/network"
	"github.com/swab-gc/swab/test/lab/internal/vm"
	"github.com/swab-gc/swab/test/lab/tools"
)

// virtual is the hardware of a node that has a kernel of its own, and whose systemd runs its kubelet and runtime.
type virtual struct {
	node    *Node
	spec    vm.Spec
	fstab   strings.Builder
	machine atomic.Pointer[vm.Machine]
}

func newVirtual(n *Node) *virtual {
	l := n.lab
	h := &virtual{node: n, spec: vm.Spec{
		Dir: n.dir, Kernel: filepath.Join(l.programs.system, tools.SystemKernel), Initrd: filepath.Join(l.programs.system, tools.SystemInitrd),
		Tap: network.Port(n.number), IP: n.IP, MAC: network.MAC(n.number), Enter: l.network.Enter, Dial: l.network.Dial,
	}}
	// Logs must reach this machine at once, and programs must not be read again for each run.
	h.share(l.Dir, false)
	for _, dir := range append([]string{l.path("bin")}, l.options.Share...) {
		h.share(dir, true)
	}
	return h
}

func (h *virtual) share(dir string, readOnly bool) {
	tag, options := fmt.Sprint("share", len(h.spec.Shares)), "cache=none"
	if readOnly {
		options = "ro,cache=loose"
	}
	h.spec.Shares = append(h.spec.Shares, vm.Share{Tag: tag, Path: dir, ReadOnly: readOnly})
	fmt.Fprintf(&h.fstab, "%s %s 9p trans=virtio,msize=512000,%s\n", tag, strings.ReplaceAll(dir, " ", `\040`), options)
}

func (h *virtual) install(ctx context.Context) error {
	n := h.node
	d := disk{node: n, root: filepath.Join(n.dir, "root")}
	if err := os.Mkdir(d.root, 0o755); err != nil {
		return err
	}
	unpack := exec.CommandContext(ctx, "tar", "--extract", "--directory", d.root, "--file", filepath.Join(n.lab.programs.system, tools.SystemRoot))
	if out, err := unpack.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", unpack, err, out)
	}
	errs := []error{d.writeFiles("virtual", "${CGROUP_DRIVER}", "systemd", "${SYSTEMD_CGROUP}", "true",
		"${MOUNTS}", h.fstab.String(), "${GATEWAY}", n.lab.network.IP, "${GUEST}", vm.GuestProgram, "${LOGS}", n.dir,
		"${KUBELET_FLAGS}", strings.Join(n.kubeletFlags(), " "))}
	for name, path := range n.lab.programs.paths {
		if name == "kubectl" || name != tools.CNIPlugins && slices.Contains(NodePrograms(), name) {
			errs = append(errs, d.installProgram(path, name))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return errors.Join(h.spec.Format(ctx, d.root), n.lab.network.AddTap(n.number))
}

func (h *virtual) powerOn(ctx context.Context) error {
	booted, err := vm.Boot(ctx, h.spec)
	if err != nil {
		return err
	}
	h.machine.Store(booted)
	return watched{log: h.spec.Console(), done: booted.Done()}.await(ctx, "its system", func(ctx context.Context) error {
		_, err := h.spec.Run(ctx, nil, "true")
		return err
	})
}

func (h *virtual) powerOff() error {
	booted := h.machine.Load()
	if booted == nil {
		return nil
	}
	if h.node.lab.ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(context.Background(), awaitTimeout)
		defer cancel()
		_, _ = h.spec.Run(ctx, nil, "sync", "--file-system", "/") // A machine that is stuck loses its latest writes.
	}
	return booted.PowerOff()
}

func (h *virtual) command(ctx context.Context, argv, env []string) *exec.Cmd {
	return h.spec.Command(ctx, argv, env)
}

func (h *virtual) launch(_ context.Context, program string) (machine.Process, error) {
	return h.machine.Load().Start(program), nil
}

func (h *virtual) dial(ctx context.Context, protocol, address string) (net.Conn, error) {
	return h.spec.Connect(ctx, protocol, address)
}

func (h *virtual) ReadFile(ctx context.Context, path string) ([]byte, error) {
	return h.spec.Run(ctx, nil, "cat", path)
}

func (h *virtual) WriteFile(ctx context.Context, path string, content []byte) error {
	_, err := h.spec.Run(ctx, content, "sh", "-ec", `mkdir -p "$1"; cat >"$2"; chmod 755 "$2"`, "sh", filepath.Dir(path), path)
	return err
}

func (h *virtual) Exists(ctx context.Context, path string) (bool, error) {
	out, err := h.spec.Run(ctx, nil, "sh", "-c", `if [ -e "$1" ] || [ -L "$1" ]; then echo yes; fi`, "sh", path)
	return len(out) > 0, err
}
