package portmap

import (
	"bufio"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// nftablesLoaded is false only if the kernel is sure to have no nftables rules. A question about them would load the module.
func nftablesLoaded() bool { return thisKernel().hasNFTables() }

var thisKernel = sync.OnceValue(func() *kernelFiles {
	var name unix.Utsname
	_ = unix.Uname(&name) // It cannot fail.
	return &kernelFiles{root: os.DirFS("/"), release: unix.ByteSliceToString(name.Release[:])}
})

type kernelFiles struct {
	root    fs.FS
	release string

	once    sync.Once
	builtIn bool
}

func (k *kernelFiles) hasNFTables() bool {
	// Without this file the kernel loads no modules, so asking it does no harm.
	if loaded, err := k.mentions("proc/modules", "nf_tables "); loaded || err != nil {
		return true
	}
	k.once.Do(func() {
		var err error
		if k.builtIn, err = k.mentions("lib/modules/"+k.release+"/modules.builtin", "/nf_tables.ko"); errors.Is(err, fs.ErrNotExist) {
			k.builtIn, err = k.mentions("proc/kallsyms", " nft_do_chain") // This takes a tenth of a second.
		}
		k.builtIn = k.builtIn || err != nil
	})
	return k.builtIn
}

func (k *kernelFiles) mentions(path, text string) (bool, error) {
	file, err := k.root.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	lines, wanted := bufio.NewScanner(file), []byte(text)
	for lines.Scan() {
		if bytes.Contains(lines.Bytes(), wanted) {
			return true, nil
		}
	}
	return false, lines.Err()
}
