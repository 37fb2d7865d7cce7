package sweep

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/report"
)

const reasonDanglingLink report.Reason = "DanglingLink"

// Removing a pod's logs leaves its links dangling.
var podLogKind = kind{name: "pod-log", needsAllSandboxes: true, releasesOthers: true, list: listLogs}

func listLogs(_ context.Context, p *pass) ([]candidate, error) {
	dirs, err := host.ChooseDirs(p.options.Dirs.PodLogs, p.node.Kubelet.PodLogs)
	p.lookedIn("pod-log", dirs...)
	trees, treesErr := p.listEntries(dirs, err, func(dir *string, name string) candidate {
		if _, _, ok := parseLogDirName(name); !ok {
			return foreign{name, finding(report.Keep, reasonNotKubernetes, "it is in %s, but is not named for a pod", *dir)}
		}
		return logDir{entryName{dir, name}}
	})
	dirs, err = host.ChooseDirs(p.options.Dirs.ContainerLogs, "/var/log/containers")
	p.lookedIn("pod-log", dirs...)
	links, linksErr := p.listEntries(dirs, err, func(dir *string, name string) candidate {
		pod, id, ok := parseLogLinkName(name)
		if !ok {
			return foreign{name, finding(report.Keep, reasonNotKubernetes, "it is in %s, but is not named for a container", *dir)}
		}
		return logLink{entryName: entryName{dir, name}, Pod: pod, ContainerID: id}
	})
	return append(trees, links...), errors.Join(treesErr, linksErr)
}

// logDir is the directory of a pod's logs.
type logDir struct{ entryName }

func (d logDir) observe(ctx context.Context, v *view) (evidence, error) {
	pod, uid, _ := parseLogDirName(d.Base)
	topIsDir := func(path []string, entry host.Entry) bool { return len(path) > 0 || entry.Type == fs.ModeDir }
	return podTree{Tree: host.Tree{Dir: *d.Dir, Name: d.Base, Expected: topIsDir}, PodUID: uid, Pod: pod}.observe(ctx, v)
}

// parseLogDirName reads "<namespace>_<name>_<uid>". No name in Kubernetes has an underscore.
func parseLogDirName(name string) (pod, uid string, ok bool) {
	parts := strings.SplitN(name, "_", 3)
	if len(parts) < 3 || parts[0] == "" || parts[1] == "" || parts[2] == "" {
		return "", "", false
	}
	return parts[0] + "/" + parts[1], parts[2], true
}

// parseLogLinkName reads "<name>_<namespace>_<container>-<id>.log". The kubelet cuts a long name short,
// and then the id is empty.
func parseLogLinkName(name string) (pod, containerID string, ok bool) {
	stem, isLog := strings.CutSuffix(name, ".log")
	parts := strings.SplitN(stem, "_", 3)
	if !isLog || len(parts) < 3 {
		return "", "", false
	}
	if id := parts[2][strings.LastIndex(parts[2], "-")+1:]; isRuntimeID(id) {
		containerID = id
	}
	return parts[1] + "/" + parts[0], containerID, true
}

// logLink is a container's link to its log, which log shippers follow.
type logLink struct {
	entryName
	Pod, ContainerID string

	Gone, Dangling bool
	Link           host.Entry
	// PodUID is read from the link's target.
	PodUID string
}

// mayBeRotating holds for a running container, whose log is missing for a moment when it is rotated.
func (l logLink) mayBeRotating(o *owners) bool {
	if l.ContainerID == "" {
		return l.PodUID != "" && len(unexited(o.podContainers[l.PodUID])) > 0
	}
	container, known := o.containers[l.ContainerID]
	return known && !container.Exited || o.runningPerAPI[l.ContainerID]
}

func (l logLink) observe(ctx context.Context, v *view) (evidence, error) {
	if l.mayBeRotating(v.owners) {
		return l, nil
	}
	var err error
	if _, l.Link, err = v.pass.kernel.ReadSmall(l.path(), -1); err != nil || l.Link.Type != fs.ModeSymlink {
		l.Gone = errors.Is(err, fs.ErrNotExist)
		return l, ignore(err, fs.ErrNotExist)
	}
	target, _ := os.Readlink(l.path())
	for part := range strings.SplitSeq(target, "/") {
		if _, uid, ok := parseLogDirName(part); ok {
			l.PodUID = uid
		}
	}
	// The link may lead into a dead network mount.
	_, err = host.Bounded(ctx, host.Call{Group: "log target", Name: l.Base}, 5*time.Second, func(context.Context) (fs.FileInfo, error) { return os.Stat(l.path()) })
	l.Dangling = errors.Is(err, fs.ErrNotExist)
	return l, ignore(err, fs.ErrNotExist)
}

func (l logLink) judge(o *owners) report.Finding {
	switch {
	case l.Gone:
		return uncounted
	case !l.Dangling || l.mayBeRotating(o):
		return healthy
	}
	f := o.exempt(finding(report.Garbage, reasonDanglingLink, "the log that it points to is gone"), l.PodUID, l.Link.Changed)
	f.Pod = l.Pod
	return f
}

func (l logLink) remove(ctx context.Context, v *view) error { return l.removeUnchanged(ctx, v, l.Link) }
