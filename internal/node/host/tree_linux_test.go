package host

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/swab-gc/swab/test/lab/labtest"
)

const privateMounts = "SWAB_TEST_PRIVATE_MOUNTS"

// As root the tests run in a mount namespace of their own, so that what they mount cannot outlive them.
func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() || os.Geteuid() != 0 || os.Getenv(privateMounts) != "" {
		os.Exit(m.Run())
	}
	again := exec.CommandContext(context.Background(), "unshare", append([]string{"--mount", "--pid", "--fork", "--kill-child", "--mount-proc"}, os.Args...)...)
	again.Env = append(os.Environ(), privateMounts+"=true")
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := again.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func requireMounts(t *testing.T) {
	t.Helper()
	labtest.SkipIfShort(t, "root, to mount")
	if os.Getenv(privateMounts) == "" {
		labtest.Skip(t, "this test mounts, and needs root")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testTree is a tree to remove, beside data on the same filesystem that must survive.
type testTree struct {
	*testing.T
	Tree
	precious string
}

func newTestTree(t *testing.T) testTree {
	t.Helper()
	requireMounts(t)
	tr := testTree{T: t, Tree: Tree{Dir: t.TempDir(), Name: "tree"}}
	tr.precious = filepath.Join(tr.Dir, "tree-precious")
	for _, path := range []string{tr.precious + "/data", tr.at("a/file"), tr.at("volume/a.json"), tr.at("volume/point/")} {
		dir, name := filepath.Split(path)
		must(t, os.MkdirAll(dir, 0o755))
		if name != "" {
			must(t, os.WriteFile(path, []byte("precious"), 0o600))
		}
	}
	t.Cleanup(func() { tr.intact(tr.precious + "/data") })
	return tr
}

func (tr testTree) at(path string) string { return tr.Path() + "/" + path }

func (tr testTree) bind(source, target string) {
	must(tr.T, unix.Mount(source, target, "", unix.MS_BIND, ""))
	tr.Cleanup(func() { must(tr.T, unix.Unmount(target, 0)) })
}

func (tr testTree) intact(path string) {
	tr.Helper()
	if content, err := os.ReadFile(path); string(content) != "precious" {
		tr.Errorf("%s holds %q: %v", path, content, err)
	}
}

func (tr testTree) remove() error { return new(Remover).Remove(tr.Context(), tr.Tree) }

func (tr testTree) refuses(cause error) {
	tr.Helper()
	if err := tr.remove(); !errors.Is(err, cause) {
		tr.Errorf("got %v, want %v", err, cause)
	}
}

// when makes something happen just as the removal reaches an entry, which is after every check.
func (tr *testTree) when(entry string, happen func()) {
	tr.Expected = func(path []string, _ Entry) bool {
		if strings.Join(path, "/") == entry {
			happen()
		}
		return true
	}
}

func TestRemovesLinksAndNotWhatTheyPointTo(t *testing.T) {
	tr := newTestTree(t)
	must(t, errors.Join(os.Symlink(tr.precious, tr.at("dir-link")), os.Symlink("../../tree-precious/data", tr.at("a/link")),
		os.Link(tr.precious+"/data", tr.at("hard-link")), unix.Mkfifo(tr.at("pipe"), 0o600)))
	// A mount on a neighbour whose name starts alike is no obstacle.
	tr.bind(tr.precious, tr.precious)
	must(t, tr.remove())
	tr.refuses(fs.ErrNotExist)
}

func TestDoesNotFollowALinkThatReplacesADirectory(t *testing.T) {
	tr := newTestTree(t)
	tr.when("a", func() {
		must(t, errors.Join(os.Rename(tr.at("a"), tr.Dir+"/moved"), os.Symlink(tr.precious, tr.at("a"))))
	})
	tr.refuses(unix.ENOTDIR)
}

func TestRemovesNothingOfATreeWithAMount(t *testing.T) {
	for name, mount := range map[string]func(testTree){
		"on a directory":         func(tr testTree) { tr.bind(tr.precious, tr.at("volume/point")) },
		"on a file":              func(tr testTree) { tr.bind(tr.precious+"/data", tr.at("volume/a.json")) },
		"on its top":             func(tr testTree) { tr.bind(tr.Path(), tr.Path()) },
		"of a part, elsewhere":   func(tr testTree) { must(tr.T, os.Mkdir(tr.Dir+"/view", 0o755)); tr.bind(tr.at("a"), tr.Dir+"/view") },
		"that no longer answers": func(tr testTree) { tr.mountDead(tr.at("volume/point")) },
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTestTree(t)
			mount(tr)
			tr.refuses(ErrMounted)
			tr.intact(tr.at("a/file"))
		})
	}
}

// mountDead mounts a FUSE filesystem whose server never answers, which hangs like a dead NFS server.
func (tr testTree) mountDead(target string) {
	device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	must(tr.T, err)
	must(tr.T, unix.Mount("dead", target, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device)))
	tr.Cleanup(func() { must(tr.T, errors.Join(unix.Close(device), unix.Unmount(target, unix.MNT_DETACH))) })
}

func TestStopsAtAMountThatRacesIt(t *testing.T) {
	for _, moment := range []string{"", "a/file", "volume", "volume/point"} {
		t.Run("on reaching "+strings.ReplaceAll(moment, "/", " "), func(t *testing.T) {
			tr := newTestTree(t)
			tr.when(moment, func() { tr.bind(tr.precious, tr.at("volume/point")) })
			tr.refuses(ErrMounted)
			tr.intact(tr.at("volume/point/data"))
			tr.intact(tr.at("volume/a.json"))
		})
	}
	t.Run("a dead one", func(t *testing.T) {
		tr := newTestTree(t)
		tr.when("volume", func() { tr.mountDead(tr.at("volume/point")) })
		tr.refuses(ErrMounted)
	})
}

// rmdir would succeed here, and detach the other namespace's mount.
func TestDoesNotDetachAMountOfAnotherNamespace(t *testing.T) {
	tr := newTestTree(t)
	// There the tree has another path, and its first path leads nowhere.
	other := exec.CommandContext(t.Context(), "unshare", "--mount", "sh", "-ec",
		`mount --bind "$1" "$2"; mount --bind "$2/tree-precious" "$2/tree/volume/point"; mount -t tmpfs none "$1"; echo; read -r _; cat "$2/tree/volume/point/data"`,
		"sh", tr.Dir, t.TempDir())
	in, inErr := other.StdinPipe()
	out, outErr := other.StdoutPipe()
	must(t, errors.Join(inErr, outErr, other.Start()))
	lines := bufio.NewScanner(out)
	lines.Scan()
	tr.refuses(ErrMounted)
	tr.intact(tr.at("a/file"))
	fmt.Fprintln(in)
	if lines.Scan(); lines.Text() != "precious" {
		t.Errorf("the other namespace reads %q", lines.Text())
	}
	must(t, other.Wait())
	must(t, tr.remove())
}

func TestStopsAtWhatIsNotExpected(t *testing.T) {
	tr := newTestTree(t)
	tr.Expected = func(path []string, _ Entry) bool {
		if len(path) == 1 && path[0] == "volume" {
			must(t, os.WriteFile(tr.at("volume/point/late"), []byte("precious"), 0o600))
		}
		return len(path) < 3
	}
	tr.refuses(ErrUnexpected)
	tr.intact(tr.at("volume/point/late"))
}

func TestRefusesNamesThatLeaveTheDirectory(t *testing.T) {
	tr := newTestTree(t)
	tr.Dir = tr.at("a")
	for _, tr.Name = range []string{"", ".", "..", "../volume"} {
		if err := tr.remove(); err == nil || !strings.Contains(err.Error(), "is not the name of an entry") {
			t.Errorf("%q gave %v", tr.Name, err)
		}
	}
}

func TestOldKernelsTellABindByItsMountID(t *testing.T) {
	tr := newTestTree(t)
	tr.bind(tr.precious, tr.at("volume/point"))
	dir, err := openDir(tr.at("volume"))
	must(t, err)
	defer dir.Close()
	if _, err := openOnSameMount(int(dir.Fd()), "point"); !errors.Is(err, unix.EXDEV) {
		t.Errorf("a bind of the same filesystem gave %v", err)
	}
	fd, err := openOnSameMount(int(dir.Fd()), "a.json")
	must(t, errors.Join(err, unix.Close(fd)))
}

func TestAnInterruptedRemovalDoesNotMakeATreeYoung(t *testing.T) {
	tr, longAgo := newTestTree(t), time.Unix(1000, 0)
	must(t, filepath.WalkDir(tr.Path(), func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chtimes(path, longAgo, longAgo))
	}))
	expectNewest := func(path string, old bool) {
		t.Helper()
		if got, err := tr.Measure(t.Context()); err != nil || got.Newest.Time.Equal(longAgo) != old || got.Newest.Path != tr.at(path) {
			t.Errorf("got %+v, %v; want %s, old: %v", got, err, path, old)
		}
	}
	must(t, os.Chtimes(tr.at("volume/point"), time.Now(), time.Now()))
	expectNewest("volume/point", false)

	tr.Expected = func(path []string, _ Entry) bool { return strings.Join(path, "/") != "volume/a.json" }
	tr.refuses(ErrUnexpected)
	tr.Expected = nil
	expectNewest("volume/a.json", true)
	must(t, os.WriteFile(tr.at("volume/written"), nil, 0o600))
	expectNewest("volume/written", false)
}

func TestWhichReadingOfTheMountsServesARemoval(t *testing.T) {
	started := time.Now()
	ago := func(age, cost time.Duration) *mountsReading {
		return &mountsReading{began: started.Add(-age), cost: cost}
	}
	for name, c := range map[string]struct {
		reading         *mountsReading
		file, directory bool
	}{
		"none":                     {nil, false, false},
		"one that began later":     {ago(-time.Millisecond, 0), true, true},
		"one that began just then": {ago(time.Millisecond, 0), true, false},
		"an old one":               {ago(2*time.Second, 0), false, false},
		"an old one that was slow": {ago(2*time.Second, time.Second), true, false},
	} {
		if file, directory := c.reading.serves(started, true), c.reading.serves(started, false); file != c.file || directory != c.directory {
			t.Errorf("%s: serves a file %t and a directory %t, want %t and %t", name, file, directory, c.file, c.directory)
		}
	}
}
