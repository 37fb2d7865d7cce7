//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	leasesapi "github.com/containerd/containerd/api/services/leases/v1"
	"google.golang.org/grpc/metadata"
	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

const mib = 1 << 20

type diskItem struct {
	Kind, Name, Pod, Note string
	Bytes                 int64
}

type diskUsage struct {
	fixture.Outcome
	Filesystems []struct{ Paths []string }
	Pods        []diskItem
	Items       []diskItem
	Sweep       []diskItem
}

func measureDisk(n *fixture.Node) diskUsage {
	u := diskUsage{Outcome: n.Exec(n.Binary, "node", "disk", "-o", "json")}
	n.Must(json.Unmarshal([]byte(u.Stdout), &u))
	return u
}

// find gives the largest item of a kind whose pod or name has the text.
func (u diskUsage) find(kind, text string) diskItem {
	for _, item := range u.Items {
		if item.Kind == kind && strings.Contains(item.Pod+" "+item.Name, text) {
			return item
		}
	}
	return diskItem{}
}

func about(bytes, mibs int64) bool { return bytes >= mibs*mib && bytes < mibs*mib+mib/2 }

// leaseContent makes a lease that alone holds a blob, as a pull that was cut short leaves it.
func leaseContent(t *testing.T, n *fixture.Node, id string, mibs int, expires time.Time) (blob string) {
	conn, err := n.DialRuntime()
	n.Must(err)
	defer conn.Close()
	ctx, leases := metadata.AppendToOutgoingContext(t.Context(), "containerd-namespace", "k8s.io"), leasesapi.NewLeasesClient(conn)
	// A collection that is still due from the pods' start would take an expired lease, so it is made to run now.
	_, err = leases.Create(ctx, &leasesapi.CreateRequest{ID: "collect"})
	n.Must(err)
	_, err = leases.Delete(ctx, &leasesapi.DeleteRequest{ID: "collect", Sync: true})
	n.Must(err)
	_, err = leases.Create(ctx, &leasesapi.CreateRequest{ID: id, Labels: map[string]string{"containerd.io/gc.expire": expires.Format(time.RFC3339)}})
	n.Must(err)
	hash := strings.TrimSpace(n.Sh(`head -c "$1"M /dev/urandom >/tmp/blob; sha256sum /tmp/blob | cut -c-64`, fmt.Sprint(mibs)))
	_, err = leases.AddResource(ctx, &leasesapi.AddResourceRequest{ID: id, Resource: &leasesapi.Resource{ID: "sha256:" + hash, Type: "content"}})
	n.Must(err)
	// ctr makes the blob a root for the collector, unless that label is taken off.
	n.Sh(`ctr -n k8s.io content ingest "$1" </tmp/blob; ctr -n k8s.io content label "sha256:$1" containerd.io/gc.root=`, hash)
	return "/var/lib/containerd/io.containerd.content.v1.content/blobs/sha256/" + hash
}

func TestDisk(t *testing.T) {
	labtest.RequireContainerd(t, "makes leases")
	n := startNode(t)
	n.Start(n.Pod("quiet"), n.Pod("writer", func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{
			{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			{Name: "memory", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}},
		}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "scratch", MountPath: "/scratch"}, {Name: "memory", MountPath: "/memory"}}
		pod.Spec.Containers[0].Command = []string{"sh", "-ec", `fill() { dd if=/dev/urandom of=$1 bs=1M count=$2 2>/dev/null; }
fill /scratch/data 9; fill /memory/data 1; yes $(printf %08000d 0) | head -n 393; fill /data 5; exec sleep 1d`}
	}))
	n.Await("containerd to measure the writable layer", func() error {
		if u := measureDisk(n); !about(u.find("writable-layer", "default/writer").Bytes, 5) {
			return fmt.Errorf("exit %d: %s%s", u.Code, u.Stdout, u.Stderr)
		}
		return nil
	})
	// The figures are needed most when a full disk has stopped the kubelet.
	n.Must(n.StopKubelet(t.Context()))
	logs := "/var/log/pods/default_gone_" + fixture.NewUID()
	n.Write(logs+"/main/0.log", strings.Repeat("x", 2*mib))
	n.Backdate(logs)
	leaseContent(t, n, "current", 1, time.Now().Add(time.Hour))
	blob := leaseContent(t, n, "-an old pull", 4, time.Now().Add(-time.Hour))

	u := measureDisk(n)
	for _, want := range []struct {
		kind, text string
		mibs       int64
	}{{"empty-dir", "default/writer scratch", 9}, {"logs", "default/writer", 3}, {"logs", "default/gone", 2}, {"expired-lease", "an old pull", 4}} {
		if got := u.find(want.kind, want.text); !about(got.Bytes, want.mibs) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	for what, holds := range map[string]bool{
		"it succeeds":                u.Code == 0 && len(u.Filesystems) > 0,
		"the writer is first":        u.Pods[0].Name == "default/writer" && about(u.Pods[0].Bytes, 17),
		"images are measured":        u.find("image", lab.Image).Bytes > 0 && u.find("image-layers", "").Bytes > 0,
		"memory is left out":         u.find("empty-dir", "memory").Kind == "",
		"so is a current lease":      u.find("expired-lease", "current").Kind == "",
		"the largest is first":       slices.IsSortedFunc(u.Items, func(a, b diskItem) int { return int(b.Bytes - a.Bytes) }),
		"garbage is named, and kept": len(u.Sweep) == 1 && n.Exists(logs),
	} {
		if !holds {
			t.Fatalf("want that %s; exit %d: %s%s", what, u.Code, u.Stdout, u.Stderr)
		}
	}
	table := n.Exec(n.Binary, "node", "disk").Stdout
	t.Log("\n" + table)
	if onTerminal := n.Sh(`TERM=xterm script -qec "$1 node disk" /dev/null`, n.Binary); strings.Contains(table, "#") || !strings.Contains(onTerminal, "#") {
		t.Errorf("a pipe got:\n%s\nand a terminal:\n%s", table, onTerminal)
	}

	if follow(t, n, u.find("expired-lease", "").Note); n.Exists(blob) {
		t.Error("removing the lease freed nothing")
	}
	if freed := n.Sweep().Total("pod-log").RemovedBytes; !strings.HasSuffix(table, "run: swab node sweep\n") || freed != u.Sweep[0].Bytes {
		t.Errorf("a sweep freed %d, and %+v was promised", freed, u.Sweep)
	}

	n.Must(n.Lab.StopAPIServer())
	if u := measureDisk(n); u.Code != 1 || u.Sweep != nil || !about(u.find("empty-dir", "default/writer").Bytes, 9) {
		t.Errorf("without the API server, exit %d: %s%s", u.Code, u.Stdout, u.Stderr)
	}
}
