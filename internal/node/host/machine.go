//go:build linux

package host

import (
	"net/netip"
	"os"
	"strings"
)

// Machine is what tells this machine from others. A value that it does not have is empty.
type Machine struct {
	MachineID  string
	SystemUUID string
	BootID     string
	Addresses  []netip.Addr
}

// ReadMachine reads the identifiers from where the kubelet reads those that it publishes.
func ReadMachine() (Machine, error) {
	addresses, err := localAddresses()
	return Machine{
		MachineID:  firstValue("/etc/machine-id", "/var/lib/dbus/machine-id"),
		SystemUUID: firstValue("/sys/class/dmi/id/product_uuid"),
		BootID:     firstValue("/proc/sys/kernel/random/boot_id"),
		Addresses:  addresses,
	}, err
}

func firstValue(paths ...string) string {
	for _, path := range paths {
		if content, err := os.ReadFile(path); err == nil {
			return strings.TrimSpace(string(content))
		}
	}
	return ""
}
