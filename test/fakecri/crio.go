package fakecri

import "fmt"

// CRIOInfo is CRI-O's verbose status of a sandbox with no pause process, which is the usual kind. It has no "pid",
// and it names the sandbox's three pins, which share a name.
func CRIOInfo(pin string) string {
	return fmt.Sprintf(`{"runtimeSpec": {"linux": {"namespaces": [{"type": "pid"}, {"type": "network", "path": "/var/run/netns/%[1]s"},
{"type": "ipc", "path": "/var/run/ipcns/%[1]s"}, {"type": "uts", "path": "/var/run/utsns/%[1]s"}, {"type": "mount"}]}}}`, pin)
}
