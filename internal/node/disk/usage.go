// Package disk says what fills a node's disk. It changes nothing.
package disk

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

// Kind is a sort of thing that takes space.
type Kind string

// The kinds.
const (
	Image         Kind = "image"
	ImageLayers   Kind = "image-layers"
	WritableLayer Kind = "writable-layer"
	Logs          Kind = "logs"
	EmptyDir      Kind = "empty-dir"
	ExpiredLease  Kind = "expired-lease"
)

// Usage is the answer, and the document that -o json and -o yaml print. Every list has its largest entry first.
type Usage struct {
	APIVersion  string       `json:"apiVersion"`
	Kind        string       `json:"kind"`
	Node        string       `json:"node,omitempty"`
	Filesystems []Filesystem `json:"filesystems"`
	Totals      []Total      `json:"totals"`
	Pods        []Pod        `json:"pods"`
	Items       []Item       `json:"items"`
	// Sweep is what a sweep would free, by kind of leak. It is null if the node could not be scanned.
	Sweep  []Total         `json:"sweep"`
	Unseen []report.Unseen `json:"unseen"`
}

// Filesystem is one that holds some of the node's directories.
type Filesystem struct {
	Paths          []string `json:"paths"`
	Bytes          int64    `json:"bytes"`
	UsedBytes      int64    `json:"usedBytes"`
	AvailableBytes int64    `json:"availableBytes"`
	Inodes         int64    `json:"inodes"`
	UsedInodes     int64    `json:"usedInodes"`
}

// Item is one thing that takes space.
type Item struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	// Pod is "namespace/name", if that is known.
	Pod    string `json:"pod,omitempty"`
	PodUID string `json:"podUID,omitempty"`
	Bytes  int64  `json:"bytes"`
	Note   string `json:"note,omitempty"`
}

// Total sums up the things of one kind.
type Total struct {
	Kind  string `json:"kind"`
	Count int    `json:"count"`
	Bytes int64  `json:"bytes"`
}

// Pod sums up the items of one pod.
type Pod struct {
	Name               string `json:"name,omitempty"`
	UID                string `json:"uid"`
	Bytes              int64  `json:"bytes"`
	WritableLayerBytes int64  `json:"writableLayerBytes"`
	LogBytes           int64  `json:"logBytes"`
	EmptyDirBytes      int64  `json:"emptyDirBytes"`
}

// figures is what was read from the node.
type figures struct {
	node, socket string
	containerd   bool
	filesystems  []Filesystem
	images       []state.Image
	stores       []state.ImageStore
	layers       []state.WritableLayer
	// layersErr is set if the writable layers are not known.
	layersErr error
	leases    []state.Lease
	sandboxes []state.Sandbox
	// dirs are the measured logs and emptyDirs.
	dirs   []Item
	scan   report.Report
	unseen []report.Unseen
}

// summarize is a pure function.
func summarize(f figures) Usage {
	items := slices.Concat([]Item{}, f.imageItems(), f.podItems())
	for _, lease := range f.leases {
		items = append(items, Item{Kind: ExpiredLease, Name: lease.ID, Bytes: lease.Bytes, Note: fmt.Sprintf(
			"it expired at %s; to remove it, run: ctr -a %s -n k8s.io leases rm --sync -- %s",
			lease.Expired.UTC().Format(time.RFC3339), report.ShellWord(f.socket), report.ShellWord(lease.ID))})
	}
	slices.SortFunc(items, func(a, b Item) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Name, b.Name))
	})
	u := Usage{
		APIVersion: "swab.dev/v1alpha1", Kind: "DiskUsage", Node: f.node, Filesystems: append([]Filesystem{}, f.filesystems...),
		Totals: []Total{}, Pods: byPod(items), Items: append([]Item{}, items...), Sweep: f.sweepable(), Unseen: append([]report.Unseen{}, f.unseen...),
	}
	for _, item := range items {
		u.Totals = addTo(u.Totals, string(item.Kind), item.Bytes)
	}
	slices.SortStableFunc(u.Filesystems, func(a, b Filesystem) int { return cmp.Compare(b.UsedBytes, a.UsedBytes) })
	return u
}

// addTo keeps the largest first.
func addTo(totals []Total, kind string, bytes int64) []Total {
	i := slices.IndexFunc(totals, func(t Total) bool { return t.Kind == kind })
	if i < 0 {
		i, totals = len(totals), append(totals, Total{Kind: kind})
	}
	totals[i].Count++
	totals[i].Bytes += bytes
	slices.SortStableFunc(totals, func(a, b Total) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return totals
}

func (f figures) imageItems() (items []Item) {
	for _, image := range f.images {
		item := Item{Kind: Image, Name: cmp.Or(image.Name, image.ID), Bytes: image.Bytes}
		if image.Pinned {
			item.Note = "it is pinned"
		} else if image.Containers == 0 {
			item.Note = "no container uses it"
		}
		items = append(items, item)
	}
	// containerd keeps each image twice. An image's size is that of the download, and one figure covers all that is unpacked.
	if f.containerd && len(f.stores) > 0 && f.layersErr == nil {
		unpacked := Item{Kind: ImageLayers, Name: f.stores[0].Dir, Note: "the unpacked layers of all images"}
		for _, store := range f.stores {
			unpacked.Bytes += store.Bytes
		}
		for _, layer := range f.layers {
			unpacked.Bytes = max(0, unpacked.Bytes-layer.Bytes)
		}
		items = append(items, unpacked)
	}
	return items
}

func (f figures) podItems() []Item {
	items := slices.Clone(f.dirs)
	for _, layer := range f.layers {
		items = append(items, Item{
			Kind: WritableLayer, Name: layer.Container + "/" + layer.ContainerID, Pod: layer.Pod, PodUID: layer.PodUID, Bytes: layer.Bytes,
		})
	}
	names := map[string]string{}
	for _, item := range items {
		names[item.PodUID] = cmp.Or(item.Pod, names[item.PodUID])
	}
	for _, s := range f.sandboxes {
		names[s.PodUID] = s.Pod
	}
	delete(names, "")
	for i := range items {
		items[i].Pod = names[items[i].PodUID]
	}
	return items
}

func byPod(items []Item) []Pod {
	pods, places := []Pod{}, map[string]int{}
	for _, item := range items {
		if item.PodUID == "" {
			continue
		}
		if _, seen := places[item.PodUID]; !seen {
			places[item.PodUID], pods = len(pods), append(pods, Pod{Name: item.Pod, UID: item.PodUID})
		}
		pod := &pods[places[item.PodUID]]
		switch pod.Bytes += item.Bytes; item.Kind {
		case WritableLayer:
			pod.WritableLayerBytes += item.Bytes
		case Logs:
			pod.LogBytes += item.Bytes
		default:
			pod.EmptyDirBytes += item.Bytes
		}
	}
	slices.SortFunc(pods, func(a, b Pod) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Name, b.Name), strings.Compare(a.UID, b.UID))
	})
	return pods
}

// sweepable adds to the scan's own figures the writable layers that go with the sandboxes of a dead pod.
func (f figures) sweepable() []Total {
	if len(f.scan.Examined) == 0 {
		return nil
	}
	totals, garbage := []Total{}, map[string]bool{}
	for finding := range f.scan.All() {
		if finding.Verdict != report.Garbage || finding.Result == report.Paused {
			continue
		}
		if finding.Kind == "sandbox" {
			garbage[finding.Name] = true
		} else {
			totals = addTo(totals, finding.Kind, finding.Bytes)
		}
	}
	staying, layerBytes := map[string]bool{}, map[string]int64{}
	for _, s := range f.sandboxes {
		staying[s.PodUID] = staying[s.PodUID] || !garbage[s.ID]
	}
	for _, layer := range f.layers {
		if !staying[layer.PodUID] {
			layerBytes[layer.PodUID] += layer.Bytes
		}
	}
	for _, s := range f.sandboxes {
		if garbage[s.ID] {
			totals = addTo(totals, "sandbox", layerBytes[s.PodUID])
			delete(layerBytes, s.PodUID)
		}
	}
	return totals
}

// ExitCode is never clean if something was not measured. Whatever was found is an answer, and no failure.
func (u Usage) ExitCode() int {
	if len(u.Unseen) > 0 {
		return report.ExitFailed
	}
	return report.ExitClean
}

// NothingSeen is the answer for a node that could not be found.
func NothingSeen(err error) Usage {
	return summarize(figures{unseen: []report.Unseen{report.UnseenFrom("node", err)}})
}
