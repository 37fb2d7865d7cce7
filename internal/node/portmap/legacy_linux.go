package portmap

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// legacyFamily is where iptables-legacy or ip6tables-legacy keeps its tables, and the layout of struct ipt_entry or ip6t_entry.
type legacyFamily struct {
	family     uint8
	tableNames string
	level      int
	// offsetsAt is the field target_offset, which next_offset follows.
	protocolAt, offsetsAt, matchesAt int
}

var legacyFamilies = []legacyFamily{
	{unix.NFPROTO_IPV4, "/proc/net/ip_tables_names", unix.SOL_IP, 80, 88, 112},
	{unix.NFPROTO_IPV6, "/proc/net/ip6_tables_names", unix.SOL_IPV6, 128, 140, 168},
}

func (all *mappings) readLegacy() error {
	for _, f := range legacyFamilies {
		table, err := f.readTable()
		var chains map[string][]rule
		if err == nil {
			chains, err = f.parse(table)
		}
		if err == nil {
			err = all.addIPTables(IPTablesLegacy, func(name string) ([]rule, error) { return chains[name], nil })
		}
		if err != nil {
			return fmt.Errorf("%s: %w", IPTablesLegacy, err)
		}
	}
	return nil
}

// readTable gives the entries of the nat table, or none if there is no such table. Asking for one would create it.
func (f legacyFamily) readTable() ([]byte, error) {
	names, err := os.ReadFile(f.tableNames)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !slices.Contains(strings.Fields(string(names)), natTable) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	// The numbers of the two families are also those of their sockets.
	socket, err := unix.Socket(int(f.family), unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	defer unix.Close(socket)
	const (
		getInfo, infoLength, infoSizeAt      = 64, 84, 80 // IPT_SO_GET_INFO and struct ipt_getinfo
		getEntries, entriesSizeAt, entriesAt = 65, 32, 40 // IPT_SO_GET_ENTRIES and struct ipt_get_entries
	)
	info := make([]byte, infoLength)
	if err := f.ask(socket, getInfo, info); err != nil {
		return nil, err
	}
	size := binary.NativeEndian.Uint32(info[infoSizeAt:])
	entries := make([]byte, entriesAt+size)
	binary.NativeEndian.PutUint32(entries[entriesSizeAt:], size)
	return entries[entriesAt:], f.ask(socket, getEntries, entries)
}

// ask is a getsockopt about the nat table, whose name begins both the question and the answer.
func (f legacyFamily) ask(socket, option int, buffer []byte) error {
	copy(buffer, natTable)
	length := uint32(len(buffer))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(socket), uintptr(f.level), uintptr(option),
		uintptr(unsafe.Pointer(&buffer[0])), uintptr(unsafe.Pointer(&length)), 0)
	if errno != 0 {
		return os.NewSyscallError("getsockopt", errno)
	}
	return nil
}

var errMalformed = errors.New("the kernel's answer is not understood")

// legacyEntry is a rule, or the head of a chain.
type legacyEntry struct {
	protocol        uint8
	matches, target []byte
}

// parse gives the rules of portmap's chains. A chain begins after an entry whose target is ERROR and holds its name,
// and a jump is the offset of that beginning.
func (f legacyFamily) parse(table []byte) (map[string][]rule, error) {
	entries, chainAt, chain := map[string][]legacyEntry{}, map[int]string{}, ""
	for at := 0; at < len(table); {
		rest := table[at:]
		if len(rest) < f.matchesAt {
			return nil, errMalformed
		}
		targetAt, length := int(binary.NativeEndian.Uint16(rest[f.offsetsAt:])), int(binary.NativeEndian.Uint16(rest[f.offsetsAt+2:]))
		if targetAt < f.matchesAt || length < targetAt+extensionHeader || length > len(rest) {
			return nil, errMalformed
		}
		entry := legacyEntry{uint8(binary.NativeEndian.Uint16(rest[f.protocolAt:])), rest[f.matchesAt:targetAt], rest[targetAt:length]}
		at += length
		if target := extensionIn(entry.target); target.name == "ERROR" {
			chain = unix.ByteSliceToString(target.data)
			chainAt[at] = chain
		} else if chain == entryChain || strings.HasPrefix(chain, chainPrefix) {
			entries[chain] = append(entries[chain], entry)
		}
	}
	chains := map[string][]rule{}
	for name := range entries {
		for _, entry := range entries[name] {
			r, err := entry.rule(f.family, chainAt)
			if err != nil {
				return nil, err
			}
			chains[name] = append(chains[name], r)
		}
	}
	return chains, nil
}

func (e legacyEntry) rule(family uint8, chainAt map[int]string) (rule, error) {
	r := rule{forward: Forward{Protocol: protocols[e.protocol]}}
	for rest := e.matches; len(rest) >= extensionHeader; {
		length := int(binary.NativeEndian.Uint16(rest))
		if length < extensionHeader || length > len(rest) {
			return r, errMalformed
		}
		if err := r.addExtension(extensionIn(rest[:length]), family); err != nil {
			return r, err
		}
		rest = rest[length:]
	}
	target := extensionIn(e.target)
	if target.name == "" && len(target.data) >= 4 {
		r.jump = chainAt[int(int32(binary.NativeEndian.Uint32(target.data)))]
	}
	err := r.addExtension(target, family)
	return r, err
}

// extensionHeader is the length of struct xt_entry_match and xt_entry_target: a length, a name and a revision.
const extensionHeader = 32

func extensionIn(raw []byte) extension {
	return extension{name: unix.ByteSliceToString(raw[2 : extensionHeader-1]), revision: raw[extensionHeader-1], data: raw[extensionHeader:]}
}
