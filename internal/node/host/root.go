package host

import (
	"os"
	"strings"
)

// Root is the files of a process in another mount namespace. A nil Root is this process's own.
type Root struct {
	// The namespace is held so that its mounts stay, even if its last process ends during a pass.
	namespace, dir *os.File
	// prefix makes a path of that namespace work from this one.
	prefix string
}

// ChooseDirs is the function ChooseDirs for directories in the root. Its results work from this process.
func (r *Root) ChooseDirs(given []string, detected ...string) (dirs []string, err error) {
	err = r.Do(func() (err error) {
		dirs, err = ChooseDirs(given, detected...)
		return err
	})
	return r.FromHere(dirs), err
}

// FromHere makes paths in the root work from this process. They must have no links: an absolute one would lead out of the root.
func (r *Root) FromHere(paths []string) []string {
	if r == nil {
		return paths
	}
	var prefixed []string
	for _, path := range paths {
		prefixed = append(prefixed, r.prefix+path)
	}
	return prefixed
}

// Plain undoes FromHere, in a path or in a message.
func (r *Root) Plain(text string) string {
	if r == nil {
		return text
	}
	return strings.ReplaceAll(text, r.prefix+"/", "/")
}

// Close lets go of the namespace.
func (r *Root) Close() {
	if r != nil {
		_, _ = r.namespace.Close(), r.dir.Close()
	}
}
