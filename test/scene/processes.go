package scene

import "strings"

// Spawn starts a process on the node that lasts as long as the node does, and gives its id there.
func (n *Node) Spawn(argv ...string) string {
	n.t.Helper()
	return strings.TrimSpace(n.Sh(`pid=$(mktemp); setsid sh -c 'echo $$ >"$0"; exec "$@"' "$pid" "$@" </dev/null >>/var/log/spawned.log 2>&1 &
until [ -s "$pid" ]; do sleep 0.01; done; cat "$pid"`, argv...))
}

// Kill ends a process that Spawn started, and returns once it is gone.
func (n *Node) Kill(pid string) {
	n.t.Helper()
	n.Sh(`kill -9 "$1"; while [ -e "/proc/$1" ]; do sleep 0.01; done`, pid)
}

// Hold spawns a command that sets something up and then executes sleep. It returns once that has happened.
func (n *Node) Hold(argv ...string) string {
	n.t.Helper()
	pid := n.Spawn(argv...)
	n.Sh(`until [ "$(cat "/proc/$1/comm")" = sleep ]; do [ -e "/proc/$1" ] || { cat /var/log/spawned.log >&2; exit 1; }; sleep 0.01; done`, pid)
	return pid
}
