//go:build linux

package host

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// OpenFiles is what other processes hold open, their working and root directories included.
type OpenFiles struct {
	byName         map[string][]int
	byNetwork      map[Namespace][]int
	networkHandles handles
}

// ReadOpenFiles reads links only. Following one into a dead network mount would hang.
func ReadOpenFiles() (*OpenFiles, error) {
	open := &OpenFiles{byName: map[string][]int{}, byNetwork: map[Namespace][]int{}, networkHandles: handles{}}
	return open, eachProcess(func(pid int) error {
		links, err := ReadNames(procPath(pid, "fd"))
		if err != nil {
			return err
		}
		for _, link := range append(links, "../cwd", "../root") {
			path := procPath(pid, "fd/"+link)
			if target, err := os.Readlink(path); err == nil {
				open.add(pid, path, target)
			} else if !exited(path, err) && !errors.Is(err, unix.ENAMETOOLONG) { // Any pod can make a path too long to read.
				return err
			}
		}
		return nil
	})
}

func (o *OpenFiles) add(pid int, link, target string) {
	note := func(pids []int) []int {
		if len(pids) > 0 && pids[len(pids)-1] == pid {
			return pids
		}
		return append(pids, pid)
	}
	if namespace := namespaceIn(target, "net"); namespace != 0 {
		o.byNetwork[namespace] = note(o.byNetwork[namespace])
		o.networkHandles[namespace] = append(o.networkHandles[namespace], link)
	}
	if strings.HasPrefix(target, "/") {
		for name := range strings.SplitSeq(strings.TrimSuffix(target, " (deleted)"), "/") {
			o.byName[name] = note(o.byName[name])
		}
	}
}

// Named gives the processes that hold a file or directory of this name, or anything below one. The name must be
// unique by itself: the rest of a path differs from one mount namespace to the next.
func (o *OpenFiles) Named(name string) []int { return o.byName[name] }

// Network gives the processes that hold a handle which they got from a member of a network namespace.
func (o *OpenFiles) Network(namespace Namespace) []int { return o.byNetwork[namespace] }
