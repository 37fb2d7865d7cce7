package disk

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

// brokenRuntime knows only its images.
type brokenRuntime struct{}

var errBroken = errors.New("it failed")

func (brokenRuntime) Images(context.Context) ([]state.Image, error) {
	return []state.Image{{Name: "web", Bytes: 1, Containers: 1}}, nil
}
func (brokenRuntime) ImageStores(context.Context) ([]state.ImageStore, error) { return nil, errBroken }
func (brokenRuntime) ExpiredLeases(context.Context) ([]state.Lease, error)    { return nil, errBroken }
func (brokenRuntime) WritableLayers(context.Context) ([]state.WritableLayer, error) {
	return nil, errBroken
}

func TestMeasuresAsDuDoesAndSaysWhatItCouldNot(t *testing.T) {
	root := t.TempDir()
	logs, scratch := filepath.Join(root, "logs/shop_web_u1"), filepath.Join(root, "pods/u1/volumes/kubernetes.io~empty-dir/scratch")
	if err := errors.Join(
		os.MkdirAll(logs+"/main", 0o755), os.MkdirAll(scratch, 0o755), os.WriteFile(root+"/pods/stray", nil, 0o600),
		os.WriteFile(logs+"/main/0.log", make([]byte, mib), 0o600), os.WriteFile(logs+"/main/0.log.1", make([]byte, mib), 0o600),
		os.WriteFile(scratch+"/a", make([]byte, mib), 0o600), os.Link(scratch+"/a", scratch+"/b"), os.Symlink(logs, scratch+"/link"),
		os.WriteFile(scratch+"/sparse", nil, 0o600), os.Truncate(scratch+"/sparse", 100*mib),
	); err != nil {
		t.Fatal(err)
	}
	du := func(dir string) int64 {
		out, err := exec.CommandContext(t.Context(), "du", "-sk", dir).Output()
		if err != nil {
			t.Fatal(err)
		}
		kib, _ := strconv.ParseInt(strings.Fields(string(out))[0], 10, 64)
		return kib << 10
	}
	u := Measure(t.Context(), Node{
		RuntimeName: "containerd", Runtime: brokenRuntime{}, Kubelet: state.Kubelet{Root: root, PodLogs: root + "/logs"},
		Sandboxes: func(context.Context) ([]state.Sandbox, error) { return nil, nil },
		Scan:      func(context.Context) report.Report { return report.NothingSeen("API server", errBroken) },
	}, Options{ItemLimit: time.Minute})

	want := []Item{
		{Kind: Logs, Name: logs, Pod: "shop/web", PodUID: "u1", Bytes: du(logs)},
		{Kind: EmptyDir, Name: "scratch", Pod: "shop/web", PodUID: "u1", Bytes: du(scratch)},
		{Kind: Image, Name: "web", Bytes: 1},
	}
	if diff := cmp.Diff(want, u.Items); diff != "" {
		t.Error(diff)
	}
	if len(u.Filesystems) != 1 || len(u.Filesystems[0].Paths) != 2 || u.Filesystems[0].UsedBytes < 3*mib {
		t.Errorf("got %+v", u.Filesystems)
	}
	var unseen []string
	for _, source := range u.Unseen {
		unseen = append(unseen, source.Source)
	}
	if diff := cmp.Diff([]string{"filesystems", "writable layers", "leases", "API server"}, unseen); diff != "" || u.ExitCode() != report.ExitFailed || u.Sweep != nil {
		t.Errorf("exit %d, and a sweep would free %v:\n%s", u.ExitCode(), u.Sweep, diff)
	}
}
