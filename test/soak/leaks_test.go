//go:build linux && soak

package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/soak/check"
)

// A leak is there for as long as its path exists and holds mark.
type leak struct{ kind, path, mark string }

const csiVolume = "volumes/kubernetes.io~csi/pv/"

// plantLeaks leaves the files young, so that they must come of age.
func (n *node) plantLeaks(r *rand.Rand) {
	id, uid, pin := fixture.NewID(), fixture.NewUID(), "cni-"+fixture.NewUID()
	// A running kubelet does not look at the other driver's names.
	cgroup := fixture.PodSlice("burstable", uid)
	n.PlantCgroups(cgroup + "/crio-" + id + ".scope")
	cache, logs := fixture.CacheDir+"/lab-"+id+"-eth0", "/var/log/pods/default_gone_"+uid
	n.Write(cache, fixture.CacheEntry(id))
	// Directories are filled elsewhere and then moved, or the kubelet might clear one that is half made.
	n.Write("/var/log/new/main/0.log", "line\n")
	n.Write("/var/lib/kubelet/new/"+csiVolume+"vol_data.json", "{}")
	n.Sh(`mv /var/log/new "$1"; mv /var/lib/kubelet/new "$2"; ip netns add "$3"`, logs, fixture.PodsDir+"/"+uid, pin)
	// The address is in the pods' own range, and stays a pod's if one has it.
	reservation := fmt.Sprint(fixture.IPAMDir, "/lab/", strings.TrimSuffix(n.PodCIDR, "0/24"), 2+r.IntN(60))
	n.Sh(`mkdir -p "${1%/*}"; (set -C; printf '%s\r\neth0' "$2" >"$1") 2>/dev/null || true`, reservation, id)
	n.leaks = append(n.leaks, leak{"cgroup", n.Hierarchies()[0] + "/" + cgroup, ""}, leak{"cni-cache", cache, ""}, leak{"pod-log", logs, ""},
		leak{"pod-dir", fixture.PodsDir + "/" + uid, ""}, leak{"netns", "/run/netns/" + pin, ""}, leak{"ipam", reservation, id})
}

func (s *soak) plantSandbox(n *node) {
	id, _, err := n.TryPlantSandbox("orphan")
	// Pods pile up during a fault, and can fill the small range. That none of it stays leaked is checked at the end.
	if err != nil && strings.Contains(err.Error(), "no IP addresses available") {
		s.t.Logf("%s has no address for a sandbox: the runtime has %s ready, and %+v", n.Name,
			strings.TrimSpace(n.Sh("crictl pods -q --state ready | wc -l")), n.Scan("--only=ipam", "--min-age="+minAge.String()).Total("ipam"))
		return
	}
	n.Must(err)
	n.leaks = append(n.leaks, leak{"sandbox", "/var/lib/containerd/io.containerd.grpc.v1.cri/sandboxes/" + id, ""})
	if !n.Exists(n.leaks[len(n.leaks)-1].path) {
		n.Must(errors.New("containerd keeps a sandbox's files somewhere else"))
	}
}

// plantWhatMustStay makes what looks like garbage and must stay, and the persistent volumes' data.
func (n *node) plantWhatMustStay() {
	writtenUID, written := n.PlantPodDir(csiVolume+"vol_data.json", csiVolume+"mount/")
	mountedUID, mounted := n.PlantPodDir(csiVolume+"vol_data.json", csiVolume+"mount/")
	n.podsWithData = []string{writtenUID, mountedUID}
	n.mustStay = []string{
		volumeDir + "/file", "/mnt/data/file", written + "/" + csiVolume + "mount/file",
		fixture.IPAMDir + "/other/10.9.0.1", fixture.CacheDir + "/notes.txt",
	}
	for _, path := range n.mustStay {
		n.Write(path, string(check.Content(path)))
	}
	n.Sh(`mount --bind /mnt/data "$1"`, mounted+"/"+csiVolume+"mount")
}

// orphanObjects makes a ConfigMap with dependents and deletes it. One dependent also belongs to the node, and must stay.
func (s *soak) orphanObjects() error {
	ctx, maps := s.t.Context(), s.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault)
	node, nodeErr := s.Client.CoreV1().Nodes().Get(ctx, s.nodes[0].Name, metav1.GetOptions{})
	head, err := maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "head-"}}, metav1.CreateOptions{})
	if err := errors.Join(nodeErr, err); err != nil {
		return err
	}
	for i := range 20 {
		meta := metav1.ObjectMeta{Name: fmt.Sprint(head.Name, "-", i), OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: head.Name, UID: head.UID}}}
		if i == 0 {
			meta.OwnerReferences = append(meta.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID})
			s.survivors = append(s.survivors, meta.Name)
		}
		if _, err := maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return maps.Delete(ctx, head.Name, metav1.DeleteOptions{})
}
