//go:build linux

package host

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
)

// Addresses finds every address of every network namespace: those with a process, a pin or an open handle.
// Each maps to a path of its namespace.
func Addresses() (map[netip.Addr]string, error) {
	own, ownErr := NamespaceAt("/proc/self/ns/net")
	mounts, mountsErr := ReadMounts()
	open, openErr := ReadOpenFiles()
	if err := errors.Join(ownErr, mountsErr, openErr); err != nil {
		return nil, err
	}
	namespaces := handles{own: {"/proc/self/ns/net"}}
	for _, known := range []handles{mounts.networkPins, open.networkHandles} {
		for namespace, paths := range known {
			namespaces[namespace] = append(namespaces[namespace], paths...)
		}
	}
	if err := eachThreadNamespace("net", func(_ int, namespace Namespace, handle string) {
		namespaces[namespace] = append(namespaces[namespace], handle)
	}); err != nil {
		return nil, err
	}
	inUse := map[netip.Addr]string{}
	return inUse, onOwnThread(func() error {
		for namespace, paths := range namespaces {
			var addresses []netip.Addr
			entered, err := namespaces.enter(namespace)
			if entered {
				addresses, err = localAddresses()
			}
			if err != nil {
				return fmt.Errorf("reading the addresses of %s: %w", paths[0], err)
			}
			for _, address := range addresses {
				inUse[address] = paths[0]
			}
		}
		return nil
	})
}

// localAddresses lists the addresses in the calling thread's network namespace.
func localAddresses() ([]netip.Addr, error) {
	assigned, err := net.InterfaceAddrs()
	var addresses []netip.Addr
	for _, address := range assigned {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses, err
}
