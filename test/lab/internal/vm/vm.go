// Package vm runs a Linux system in QEMU. It knows nothing of Kubernetes.
//
// The running binary is executed again as two helpers, told apart by argv[0]: guest runs programs in the
// machine on request as sshd would, and client stands in for one of them on the host.
package vm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/swab-gc/swab/test/lab/internal/subprocess"
)

const qemu = "qemu-system-x86_64"

// Spec describes a machine.
type Spec struct {
	// Dir holds the machine's disk, console log and socket.
	Dir            string
	Kernel, Initrd string
	// Shares are directories of the host, which the machine can mount over 9p.
	Shares []Share
	// Tap is the host's end of the machine's link, and IP its address there.
	Tap, IP string
	MAC     net.HardwareAddr
	// Enter and Dial lead into the network namespace that has Tap.
	Enter func(argv ...string) []string
	Dial  func(ctx context.Context, network, address string) (net.Conn, error)
}

// Share is a directory of the host.
type Share struct {
	Tag, Path string
	ReadOnly  bool
}

// Console is the log of the machine's kernel and of QEMU.
func (s Spec) Console() string { return filepath.Join(s.Dir, "console.log") }

func (s Spec) disk() string { return filepath.Join(s.Dir, "disk.img") }

// Check says why this process cannot boot a machine.
func Check() error {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return errors.New("virtual nodes run this machine's programs, and so need Linux on amd64")
	}
	for program, pkg := range map[string]string{qemu: "qemu-system-x86", "mke2fs": "e2fsprogs"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is missing: install %s", program, pkg)
		}
	}
	return nil
}

// Format makes the machine's disk from the files in root, which it then removes.
func (s Spec) Format(ctx context.Context, root string) error {
	self, err := os.ReadFile("/proc/self/exe")
	if err := errors.Join(err, os.WriteFile(filepath.Join(root, GuestProgram), self, 0o755)); err != nil {
		return err
	}
	if out, err := exec.CommandContext(ctx, "mke2fs", "-q", "-t", "ext4", "-d", root, s.disk(), "8G").CombinedOutput(); err != nil {
		return fmt.Errorf("mke2fs: %w: %s", err, out)
	}
	return os.RemoveAll(root)
}

// Machine is one boot of a machine.
type Machine struct {
	spec     Spec
	qemu     *subprocess.Process
	listener net.Listener
	power    context.Context
	cutPower context.CancelFunc
}

// Boot starts a machine, which dies with this process. Requests fail until its guest program runs.
func Boot(ctx context.Context, spec Spec) (*Machine, error) {
	console, err := os.OpenFile(spec.Console(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer func() { _ = console.Close() }()
	m := &Machine{spec: spec}
	if m.listener, err = new(net.ListenConfig).Listen(ctx, "unix", spec.socket()); err != nil {
		return nil, err
	}
	if m.qemu, err = subprocess.Start(spec.Enter(spec.argv()...), []string{"PATH=" + os.Getenv("PATH")}, console); err != nil {
		return nil, errors.Join(err, m.listener.Close())
	}
	m.power, m.cutPower = context.WithCancel(context.Background())
	go m.forward()
	return m, nil
}

func (s Spec) argv() []string {
	argv := []string{
		qemu, "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot", "-m", "3072", "-smp", "2",
		"-accel", "tcg,thread=multi", "-cpu", "Nehalem",
		"-kernel", s.Kernel, "-initrd", s.Initrd,
		// Random addresses would make the emulator translate a program anew each time that it runs.
		"-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1 net.ifnames=0 mitigations=off norandmaps",
		"-drive", "if=virtio,format=raw,cache=unsafe,file=" + s.disk(),
		"-nic", fmt.Sprintf("tap,model=virtio-net-pci,script=no,downscript=no,ifname=%s,mac=%s", s.Tap, s.MAC),
		"-device", "virtio-rng-pci",
	}
	for _, share := range s.Shares {
		argv = append(argv, "-virtfs", fmt.Sprintf("local,security_model=none,multidevs=remap,mount_tag=%s,readonly=%t,path=%s", share.Tag, share.ReadOnly, share.Path))
	}
	return argv
}

// Done is closed once the machine is off.
func (m *Machine) Done() <-chan struct{} { return m.qemu.Done() }

// PowerOff loses whatever the machine has not written to its disk.
func (m *Machine) PowerOff() error {
	m.cutPower()
	_ = m.listener.Close() // It may be off already.
	return m.qemu.Kill()
}
