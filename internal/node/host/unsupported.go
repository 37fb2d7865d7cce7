//go:build !linux

package host

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
)

// Only Linux has nodes. These let the rules and their tests compile elsewhere, and they refuse or find nothing.

type (
	Mounts  struct{}
	Remover struct{}
	Systemd struct{}
)

func (*Mounts) Using(string, string) (*Mount, error)           { return nil, errors.ErrUnsupported }
func (*Remover) Remove(context.Context, Tree) error            { return errors.ErrUnsupported }
func (*Systemd) RemoveCgroups(context.Context, []string) error { return errors.ErrUnsupported }
func (*Systemd) Close()                                        {}
func (Tree) Measure(context.Context) (Usage, error)            { return Usage{}, errors.ErrUnsupported }
func (*Root) Do(work func() error) error                       { return work() }
func Addresses() (map[netip.Addr]string, error)                { return nil, errors.ErrUnsupported }
func CgroupGone(string, error) bool                            { return false }
func CgroupHierarchies() ([]string, error)                     { return nil, errors.ErrUnsupported }
func CgroupsOf(int) string                                     { return "" }
func Daemons(...string) ([]Daemon, error)                      { return nil, errors.ErrUnsupported }
func Enter(int) error                                          { return errors.ErrUnsupported }
func Entered() bool                                            { return false }
func InOrigin(read func() error) error                         { return read() }
func InOurPIDNamespace(int) (bool, error)                      { return false, errors.ErrUnsupported }
func Lock(context.Context, string) (io.Closer, error)          { return nil, errors.ErrUnsupported }
func NamespaceAt(string) (Namespace, error)                    { return 0, errors.ErrUnsupported }
func NetworkMembers() (map[Namespace][]int, error)             { return nil, errors.ErrUnsupported }
func NetworkNamespaceOf(int) (Namespace, error)                { return 0, errors.ErrUnsupported }
func OwnPodUID() string                                        { return "" }
func PeerPID(*net.UnixConn) (int, error)                       { return 0, nil }
func PortablePath(string) (string, error)                      { return "", errors.ErrUnsupported }
func ReadCgroups([]string) (CgroupUse, error)                  { return CgroupUse{}, errors.ErrUnsupported }
func ReadMachine() (Machine, error)                            { return Machine{}, errors.ErrUnsupported }
func ReadMounts() (*Mounts, error)                             { return nil, errors.ErrUnsupported }
func ReadNames(string) ([]string, error)                       { return nil, errors.ErrUnsupported }
func ReadOpenFiles() (*OpenFiles, error)                       { return nil, errors.ErrUnsupported }
func ReadSmall(string, int64) ([]byte, Entry, error)           { return nil, Entry{}, errors.ErrUnsupported }
func RemovePin(context.Context, string, Namespace) error       { return errors.ErrUnsupported }
func ResetHops() error                                         { return errors.ErrUnsupported }
func RootOf(int) (*Root, error)                                { return nil, errors.ErrUnsupported }
func ChildCgroups(string) ([]string, error)                    { return nil, errors.ErrUnsupported }
func Subdirs(string) ([]string, error)                         { return nil, errors.ErrUnsupported }

func (Tree) DiskSpace(context.Context) (int64, error)      { return 0, errors.ErrUnsupported }
func FilesystemAt(string) (Filesystem, error)              { return Filesystem{}, errors.ErrUnsupported }
func CountMounts() (MountCounts, error)                    { return MountCounts{}, errors.ErrUnsupported }
func NamespaceMembers(string) (map[Namespace][]int, error) { return nil, errors.ErrUnsupported }

func (Processes) Children() (map[int][]int, error)                 { return nil, errors.ErrUnsupported }
func (Processes) End(context.Context, Process, func() error) error { return errors.ErrUnsupported }
func (Processes) Named(string) ([]Process, error)                  { return nil, errors.ErrUnsupported }
func (Processes) Running(Process) (bool, error)                    { return false, errors.ErrUnsupported }
func (Processes) Serves(Process, string, int, string) (bool, error) {
	return false, errors.ErrUnsupported
}
