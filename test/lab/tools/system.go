package tools

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// The files in the folder that System returns.
const (
	SystemKernel = "vmlinuz"
	SystemInitrd = "initrd.img"
	SystemRoot   = "root.tar"
)

var systemPackages = []string{"systemd", "systemd-sysv", "dbus", "udev", "kmod", "iproute2", "iptables", "nftables", "make", "linux-image-amd64"}

// Debian's smaller cloud kernel cannot share a directory over 9p, so this is the whole one without most of its drivers.
const fewDrivers = `path-exclude=/lib/modules/*/kernel/sound/*
path-exclude=/lib/modules/*/kernel/drivers/*.ko*
path-include=/lib/modules/*/kernel/drivers/*virtio*
path-include=/lib/modules/*/kernel/drivers/net/veth.ko*
path-include=/lib/modules/*/kernel/drivers/net/net_failover.ko*`

// System returns a folder with a Debian system for a virtual machine. The first call builds it.
func (c *Cache) System(ctx context.Context) (string, error) {
	system := source{folder: "bookworm", fetchers: []string{"mmdebstrap"}, takes: 3 * time.Minute, fill: bootstrap}
	if !c.complete(system) && system.fetcher() == "" {
		return "", fmt.Errorf("a virtual node's system is missing: install %s", system.fetchers[0])
	}
	return filepath.Join(c.Dir, system.folder), c.fetch(ctx, system)
}

func bootstrap(ctx context.Context, j job) error {
	if err := os.Mkdir(j.dir, 0o755); err != nil {
		return err
	}
	j.workDir = j.dir
	_, err := j.run(ctx, j.fetcher, "--variant=minbase", "--include="+strings.Join(systemPackages, ","), "--dpkgopt="+fewDrivers,
		// Mirrors that serve a snapshot are past their date.
		`--aptopt=Acquire::Check-Valid-Until "false"`,
		`--customize-hook=mv "$1"/boot/vmlinuz-* `+SystemKernel+` && mv "$1"/boot/initrd.img-* `+SystemInitrd,
		"bookworm", SystemRoot)
	return err
}
