//go:build linux

package sweep

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/report"
)

const (
	reasonMounted  report.Reason = "Mounted"
	reasonDataLeft report.Reason = "DataLeft"
)

// podTree is a directory that the kubelet made for one pod: its own, or that of its logs.
type podTree struct {
	host.Tree
	podUID string
	// pod is "namespace/name", if the directory's name tells.
	pod        string
	hasVolumes bool

	gone, inManifest bool
	mount            *host.Mount
	// workload is the processes in the pod's cgroups, and holders those with a file open in the tree.
	workload, holders []int
	// unexpected is the path of something that the kubelet did not make.
	unexpected string
	attached   string
	total      host.Entry
}

func (t podTree) name() string { return t.Name }

func (t podTree) observe(ctx context.Context, v *view) (evidence, error) {
	if v.knowsPod(t.podUID) || !apiUID.MatchString(t.podUID) {
		return t, nil
	}
	manifests, err := v.manifests()
	if t.inManifest = bytes.Contains(manifests, []byte(t.podUID)); t.inManifest || err != nil {
		return t, err
	}
	// The mount tables come before any look at the tree, where a dead mount would hang.
	mounts, err := v.mounts()
	if err != nil {
		return nil, err
	}
	if t.mount, err = mounts.Using(t.Dir, t.Name); t.mount != nil || err != nil {
		return t, err
	}
	if t.workload, err = v.workloadProcesses(t.podUID); err != nil {
		return nil, err
	}
	open, err := v.openFiles()
	if err != nil {
		return nil, err
	}
	t.holders = open.Named(t.Name)
	if t.total, err = t.Measure(ctx); err == nil && t.hasVolumes {
		t.attached = v.attachedVolume(t.Tree)
	}
	return t.refusedAt(err)
}

// refusedAt turns a walk's refusal into evidence.
func (t podTree) refusedAt(err error) (evidence, error) {
	at, _ := errors.AsType[*os.PathError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		t.gone = true
	case errors.Is(err, host.ErrMounted):
		t.mount = &host.Mount{Point: at.Path}
	case errors.Is(err, host.ErrUnexpected):
		t.unexpected = at.Path
	default:
		return t, err
	}
	return t, nil
}

func (t podTree) judge(w *witnesses) report.Finding {
	const podGone = "neither the API server nor the runtime knows its pod"
	var f report.Finding
	switch {
	case w.knowsPod(t.podUID):
		return healthy
	case t.gone:
		return uncounted
	case t.inManifest:
		f = finding(report.Keep, reasonStaticPod, "its UID is in a static pod's manifest")
	case !apiUID.MatchString(t.podUID):
		f = finding(report.Keep, reasonStaticPod, "its UID is not one that an API server gives out, so it may be a static pod's")
	case t.unexpected == t.Path():
		f = finding(report.Keep, reasonNotKubernetes, "%s is not a directory", t.Path())
	case t.mount != nil:
		f = finding(report.Stuck, reasonMounted, "its pod is gone, but it is in use by the mount at %s; start the kubelet, or unmount that once nothing needs it", t.mount)
	case t.unexpected != "":
		f = finding(report.Stuck, reasonDataLeft, "its pod is gone, but %s may be somebody's data; move that away or delete it, and sweep again", t.unexpected)
	case len(t.workload) > 0:
		f = finding(report.Stuck, reasonProcessesLeft, "%s, but processes are left in its cgroups: %s", podGone, report.Some(t.workload))
	case t.attached != "":
		f = finding(report.Keep, reasonStillReported, "%s, but the Node still lists its volume %s as in use", podGone, t.attached)
	case len(t.holders) > 0:
		f = finding(report.Keep, reasonInUse, "%s, but processes have files open in it: %s", podGone, report.Some(t.holders))
	default:
		f = finding(report.Garbage, reasonPodGone, podGone)
		f.Bytes = t.total.Bytes
	}
	f = w.spare(f, t.podUID, t.total.Changed)
	f.Pod = t.pod
	return f
}

func (t podTree) remove(ctx context.Context, v *view) error {
	return v.pass.remover.Remove(ctx, t.Tree)
}
