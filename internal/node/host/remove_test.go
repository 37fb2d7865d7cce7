//go:build linux

package host

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// yard is a tree to remove, beside data on the same filesystem that must survive.
type yard struct {
	*testing.T
	Tree
	precious string
}

func newYard(t *testing.T) yard {
	t.Helper()
	requireMounts(t)
	y := yard{T: t, Tree: Tree{Dir: t.TempDir(), Name: "tree"}}
	y.precious = filepath.Join(y.Dir, "tree-precious")
	for _, path := range []string{y.precious + "/data", y.at("a/file"), y.at("volume/a.json"), y.at("volume/point/")} {
		dir, name := filepath.Split(path)
		must(t, os.MkdirAll(dir, 0o755))
		if name != "" {
			must(t, os.WriteFile(path, []byte("precious"), 0o600))
		}
	}
	t.Cleanup(func() { y.intact(y.precious + "/data") })
	return y
}

func (y yard) at(path string) string { return y.Path() + "/" + path }

func (y yard) bind(source, target string) {
	must(y.T, unix.Mount(source, target, "", unix.MS_BIND, ""))
	y.Cleanup(func() { must(y.T, unix.Unmount(target, 0)) })
}

func (y yard) intact(path string) {
	y.Helper()
	if content, err := os.ReadFile(path); string(content) != "precious" {
		y.Errorf("%s holds %q: %v", path, content, err)
	}
}

func (y yard) remove() error { return new(Remover).Remove(y.Context(), y.Tree) }

func (y yard) refuses(cause error) {
	y.Helper()
	if err := y.remove(); !errors.Is(err, cause) {
		y.Errorf("got %v, want %v", err, cause)
	}
}

// when makes something happen just as the removal reaches an entry, which is after every check.
func (y *yard) when(entry string, happen func()) {
	y.Expected = func(path []string, _ Entry) bool {
		if strings.Join(path, "/") == entry {
			happen()
		}
		return true
	}
}

func TestRemovesLinksAndNotWhatTheyPointTo(t *testing.T) {
	y := newYard(t)
	must(t, errors.Join(os.Symlink(y.precious, y.at("dir-link")), os.Symlink("../../tree-precious/data", y.at("a/link")),
		os.Link(y.precious+"/data", y.at("hard-link")), unix.Mkfifo(y.at("pipe"), 0o600)))
	// A mount on a neighbour whose name starts alike is no obstacle.
	y.bind(y.precious, y.precious)
	must(t, y.remove())
	y.refuses(fs.ErrNotExist)
}

func TestDoesNotFollowALinkThatReplacesADirectory(t *testing.T) {
	y := newYard(t)
	y.when("a", func() { must(t, errors.Join(os.Rename(y.at("a"), y.Dir+"/moved"), os.Symlink(y.precious, y.at("a")))) })
	y.refuses(unix.ENOTDIR)
}

func TestRemovesNothingOfATreeWithAMount(t *testing.T) {
	for name, mount := range map[string]func(yard){
		"on a directory":         func(y yard) { y.bind(y.precious, y.at("volume/point")) },
		"on a file":              func(y yard) { y.bind(y.precious+"/data", y.at("volume/a.json")) },
		"on its top":             func(y yard) { y.bind(y.Path(), y.Path()) },
		"of a part, elsewhere":   func(y yard) { must(y.T, os.Mkdir(y.Dir+"/view", 0o755)); y.bind(y.at("a"), y.Dir+"/view") },
		"that no longer answers": func(y yard) { y.mountDead(y.at("volume/point")) },
	} {
		t.Run(name, func(t *testing.T) {
			y := newYard(t)
			mount(y)
			y.refuses(ErrMounted)
			y.intact(y.at("a/file"))
		})
	}
}

// mountDead mounts a FUSE filesystem whose server never answers, which hangs like a dead NFS server.
func (y yard) mountDead(target string) {
	device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	must(y.T, err)
	must(y.T, unix.Mount("dead", target, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device)))
	y.Cleanup(func() { must(y.T, errors.Join(unix.Close(device), unix.Unmount(target, unix.MNT_DETACH))) })
}

func TestStopsAtAMountThatRacesIt(t *testing.T) {
	for _, moment := range []string{"", "a/file", "volume", "volume/point"} {
		t.Run("on reaching "+strings.ReplaceAll(moment, "/", " "), func(t *testing.T) {
			y := newYard(t)
			y.when(moment, func() { y.bind(y.precious, y.at("volume/point")) })
			y.refuses(ErrMounted)
			y.intact(y.at("volume/point/data"))
			y.intact(y.at("volume/a.json"))
		})
	}
	t.Run("a dead one", func(t *testing.T) {
		y := newYard(t)
		y.when("volume", func() { y.mountDead(y.at("volume/point")) })
		y.refuses(ErrMounted)
	})
}

// rmdir would succeed here, and detach the other namespace's mount.
func TestDoesNotDetachAMountOfAnotherNamespace(t *testing.T) {
	y := newYard(t)
	// There the tree has another path, and its first path leads nowhere.
	other := exec.CommandContext(t.Context(), "unshare", "--mount", "sh", "-ec",
		`mount --bind "$1" "$2"; mount --bind "$2/tree-precious" "$2/tree/volume/point"; mount -t tmpfs none "$1"; echo; read -r _; cat "$2/tree/volume/point/data"`,
		"sh", y.Dir, t.TempDir())
	in, inErr := other.StdinPipe()
	out, outErr := other.StdoutPipe()
	must(t, errors.Join(inErr, outErr, other.Start()))
	lines := bufio.NewScanner(out)
	lines.Scan()
	y.refuses(ErrMounted)
	y.intact(y.at("a/file"))
	fmt.Fprintln(in)
	if lines.Scan(); lines.Text() != "precious" {
		t.Errorf("the other namespace reads %q", lines.Text())
	}
	must(t, other.Wait())
	must(t, y.remove())
}

func TestStopsAtWhatIsNotExpected(t *testing.T) {
	y := newYard(t)
	y.Expected = func(path []string, _ Entry) bool {
		if len(path) == 1 && path[0] == "volume" {
			must(t, os.WriteFile(y.at("volume/point/late"), []byte("precious"), 0o600))
		}
		return len(path) < 3
	}
	y.refuses(ErrUnexpected)
	y.intact(y.at("volume/point/late"))
}

func TestRefusesNamesThatLeaveTheDirectory(t *testing.T) {
	y := newYard(t)
	y.Dir = y.at("a")
	for _, y.Name = range []string{"", ".", "..", "../volume"} {
		if err := y.remove(); err == nil || !strings.Contains(err.Error(), "is not the name of an entry") {
			t.Errorf("%q gave %v", y.Name, err)
		}
	}
}

func TestOldKernelsTellABindByItsMountID(t *testing.T) {
	y := newYard(t)
	y.bind(y.precious, y.at("volume/point"))
	dir, err := openDir(y.at("volume"))
	must(t, err)
	defer dir.Close()
	if _, err := openOnSameMount(int(dir.Fd()), "point"); !errors.Is(err, unix.EXDEV) {
		t.Errorf("a bind of the same filesystem gave %v", err)
	}
	fd, err := openOnSameMount(int(dir.Fd()), "a.json")
	must(t, errors.Join(err, unix.Close(fd)))
}
