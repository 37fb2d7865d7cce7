package disk

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/report/table"
)

const mib = 1 << 20

func scanOf(findings ...report.Finding) report.Report {
	return report.Report{Examined: []report.Examined{{Kind: "sandbox"}}, Findings: slices.Values(findings)}
}

func busyNode() figures {
	return figures{
		node: "node1", socket: "/run/k3s.sock", containerd: true,
		filesystems: []Filesystem{{Paths: []string{"/var/lib/kubelet", "/var/log/pods"}, Bytes: 1000 * mib, UsedBytes: 600 * mib, AvailableBytes: 200 * mib, Inodes: 100, UsedInodes: 7}},
		images:      []state.Image{{ID: "sha256:" + strings.Repeat("a", 64), Bytes: 30 * mib}, {Name: "web:1", Bytes: 40 * mib, Containers: 1}, {Name: "pause:1", Bytes: mib, Pinned: true}},
		stores:      []state.ImageStore{{Dir: "/var/lib/containerd/overlayfs", Bytes: 125 * mib}},
		layers: []state.WritableLayer{
			{ContainerID: "c1", Container: "main", PodUID: "u1", Pod: "shop/web", Bytes: 20 * mib},
			{ContainerID: "c2", Container: "job", PodUID: "u2", Pod: "shop/batch", Bytes: 5 * mib},
		},
		leases:    []state.Lease{{ID: "a pull", Expired: time.Unix(0, 0), Bytes: 8 * mib}},
		sandboxes: []state.Sandbox{{ID: "s1", PodUID: "u1", Pod: "shop/web"}, {ID: "s2", PodUID: "u2", Pod: "shop/batch"}},
		dirs: []Item{
			{Kind: EmptyDir, Name: "cache", PodUID: "u1", Bytes: 200 * mib},
			{Kind: Logs, Name: "/var/log/pods/shop_old_u3", Pod: "shop/old", PodUID: "u3", Bytes: 10 * mib},
			{Kind: EmptyDir, Name: "tmp", PodUID: "u3", Bytes: 2 * mib},
		},
		scan: scanOf(
			report.Finding{Kind: "sandbox", Name: "s2", Verdict: report.Garbage},
			report.Finding{Kind: "pod-log", Verdict: report.Garbage, Bytes: 10 * mib},
			report.Finding{Kind: "pod-dir", Verdict: report.Stuck, Bytes: 2 * mib}),
	}
}

func TestTheTablePutsTheLargestFirst(t *testing.T) {
	const want = `USED       USE%  AVAILABLE  INODES%  FILESYSTEM OF
600.0 MiB  75%   200.0 MiB  7%       /var/lib/kubelet, /var/log/pods

SIZE       KIND            COUNT
202.0 MiB  empty-dir       2
100.0 MiB  image-layers    1
71.0 MiB   image           3
25.0 MiB   writable-layer  2
10.0 MiB   logs            1
8.0 MiB    expired-lease   1

SIZE       POD         WRITABLE LAYERS  LOGS      EMPTYDIRS
220.0 MiB  shop/web    20.0 MiB         0 B       200.0 MiB
12.0 MiB   shop/old    0 B              10.0 MiB  2.0 MiB
5.0 MiB    shop/batch  5.0 MiB          0 B       0 B

SIZE       KIND            POD         NAME                 NOTE
200.0 MiB  empty-dir       shop/web    cache
100.0 MiB  image-layers    -           -                    the unpacked layers of all images
40.0 MiB   image           -           web:1
30.0 MiB   image           -           sha256:aaaaaaaaaaaa  no container uses it
20.0 MiB   writable-layer  shop/web    main/c1
10.0 MiB   logs            shop/old    /var/log/pods
8.0 MiB    expired-lease   -           a pull               it expired at 1970-01-01T00:00:00Z; to remove it, run: ctr -a /run/k3s.sock -n k8s.io leases rm --sync -- 'a pull'
5.0 MiB    writable-layer  shop/batch  job/c2
2.0 MiB    empty-dir       shop/old    tmp
1.0 MiB    image           -           pause:1              it is pinned

A sweep would free at least 15.0 MiB (pod-log 10.0 MiB, sandbox 5.0 MiB). To do that, run: swab node sweep
`
	if diff := cmp.Diff(want, summarize(busyNode()).Text(table.Style{}, false)); diff != "" {
		t.Error(diff)
	}
}

func TestBarsAreToScale(t *testing.T) {
	text := summarize(busyNode()).Text(table.Style{}, true)
	for _, want := range []string{"600.0 MiB  ############....  75%", "200.0 MiB  ################  empty-dir", "100.0 MiB  ########........  image-layers  "} {
		if !strings.Contains(text, want) {
			t.Errorf("there is no %q in:\n%s", want, text)
		}
	}
}

func TestTheTableSumsUpWhatItLeavesOut(t *testing.T) {
	f := figures{scan: scanOf()}
	for i := range rowsPerTable + 2 {
		f.images = append(f.images, state.Image{Name: fmt.Sprint("image", i), Bytes: int64(i+1) * mib})
	}
	if text := summarize(f).Text(table.Style{}, false); !strings.HasSuffix(text, "(3.0 MiB in 2 more; -o wide lists them all)\n\nA sweep would free nothing.\n") {
		t.Error(text)
	}
	if text := summarize(f).Text(table.Style{NoHeaders: true}, false); strings.Count(text, "\n") != rowsPerTable+2 {
		t.Error(text)
	}
}

func TestWhatASweepWouldFree(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*figures)
		want   []Total
	}{
		"is not known without a scan": {func(f *figures) { f.scan = report.Report{} }, nil},
		"has no layer of a pod that keeps a sandbox": {func(f *figures) { f.sandboxes = append(f.sandboxes, state.Sandbox{ID: "s3", PodUID: "u2"}) },
			[]Total{{"pod-log", 1, 10 * mib}, {"sandbox", 1, 0}}},
		"has the layers of a pod with two dead sandboxes once": {func(f *figures) {
			f.sandboxes = append(f.sandboxes, state.Sandbox{ID: "s3", PodUID: "u2"})
			f.scan = scanOf(report.Finding{Kind: "sandbox", Name: "s2", Verdict: report.Garbage}, report.Finding{Kind: "sandbox", Name: "s3", Verdict: report.Garbage})
		}, []Total{{"sandbox", 2, 5 * mib}}},
	} {
		f := busyNode()
		test.change(&f)
		if diff := cmp.Diff(test.want, summarize(f).Sweep); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestUnpackedLayersAreNotGuessed(t *testing.T) {
	for name, change := range map[string]func(*figures){
		"for CRI-O":                   func(f *figures) { f.containerd = false },
		"without the writable layers": func(f *figures) { f.layers, f.layersErr = nil, errors.New("it failed") },
	} {
		f := busyNode()
		change(&f)
		if slices.ContainsFunc(summarize(f).Items, func(item Item) bool { return item.Kind == ImageLayers }) {
			t.Errorf("they are given %s", name)
		}
	}
}

func TestEveryFormatKeepsTextAsText(t *testing.T) {
	f := busyNode()
	f.images[1].Name = "a\x1b[2J\u009b\u202e"
	want := summarize(f)
	for format, parse := range map[report.Format]func([]byte, any) error{
		"table": nil, report.JSON: json.Unmarshal, report.YAML: func(text []byte, into any) error { return yaml.UnmarshalStrict(text, into) },
	} {
		text := want.Text(table.Style{}, true)
		if parse != nil {
			var document strings.Builder
			if err := report.WriteValue(&document, format, want); err != nil {
				t.Fatal(err)
			}
			text = document.String()
		}
		if strings.ContainsAny(text, "\x1b\u009b\u202e") {
			t.Errorf("%s has a control character: %q", format, text)
		}
		if parse == nil {
			continue
		}
		var got Usage
		if err := parse([]byte(text), &got); err != nil || !cmp.Equal(want, got) {
			t.Errorf("%s: %v\n%s", format, err, cmp.Diff(want, got))
		}
	}
}
