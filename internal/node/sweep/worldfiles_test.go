//go:build linux

package sweep

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/swab-gc/swab/internal/node/host"
)

// drawNetworkState gives a sandbox, known to the runtime or not, a reservation and a cache entry.
func (w *world) drawNetworkState(p *worldPod, id string, s *runtimeapi.PodSandbox) {
	w.serial++
	address := netip.AddrFrom4([4]byte{10, 0, byte(w.serial >> 8), byte(w.serial)})
	inNamespace, inStatus, foreign := w.chance("in a namespace", 5), p.inAPI && w.chance("in the status", 5), s == nil && w.chance("foreign", 8)
	if inNamespace {
		w.addresses[address] = "somewhere"
	}
	if inStatus {
		p.addresses = append(p.addresses, corev1.PodIP{IP: address.String()})
	}
	closed := w.chance("namespace closed", 2)
	w.runtime.Info[id] = fmt.Sprintf(`{"netNamespaceClosed": %v}`, closed)
	args := fmt.Sprintf(`["K8S_POD_UID", %q]`, p.uid)
	if foreign {
		args = ""
	}
	reservation, entry := "lab/"+address.String(), "lab-"+id+"-eth0"
	youngReservation := w.drawFile("networks/"+reservation, id+"\r\neth0")
	youngEntry := w.drawFile("results/"+entry, fmt.Sprintf(`{"kind":"cniCacheV1","containerId":%q,"cniArgs":[%s]}`, id, args))
	p.later = append(p.later, func() {
		successor := false
		if s != nil {
			successor = p.sandboxes[len(p.sandboxes)-1].CreatedAt > s.CreatedAt
		}
		w.expect("ipam", reservation, map[string]bool{
			"in a namespace": inNamespace, "an unfinished pod's": inStatus && !p.finished, "foreign": foreign, "young": youngReservation, "opted out": p.optedOut,
			"its sandbox is ready":          s != nil && s.State == runtimeapi.PodSandboxState_SANDBOX_READY,
			"its namespace may be there":    s != nil && !closed,
			"its pod may need that sandbox": s != nil && !successor && !p.finished && (p.inAPI || p.static || p.running),
		})
		w.expect("cni-cache", entry, map[string]bool{"the runtime lists it": s != nil, "foreign": foreign, "young": youngEntry, "opted out": p.optedOut})
	})
}

func (w *world) drawFile(path, content string) (young bool) {
	path = filepath.Join(w.dir, path)
	w.write(path, content)
	if young = w.chance("young file", 8); !young {
		w.must(os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	}
	return young
}

// drawPodTree draws the evidence itself, since mounts and open files cannot be generated without privileges.
func (w *world) drawPodTree(p *worldPod) {
	tree := podTree{Tree: host.Tree{Dir: "/pods", Name: p.uid}, podUID: p.uid, inManifest: p.static && len(p.uid) == 36}
	if w.chance("mounted", 6) {
		tree.mount = &host.Mount{}
	}
	if w.chance("holds data", 6) {
		tree.unexpected = "/data"
	}
	if w.chance("open", 6) {
		tree.holders = []int{1}
	}
	if p.stray {
		tree.workload = []int{2}
	}
	young := w.chance("young tree", 8)
	if young {
		tree.total.Changed = time.Now()
	}
	w.observed[[2]string{"pod-dir", p.uid}] = tree
	w.expect("pod-dir", p.uid, map[string]bool{
		"in API": p.inAPI, "in runtime": len(p.sandboxes) > 0, "static": p.static, "mounted": tree.mount != nil,
		"holds data": tree.unexpected != "", "open": tree.holders != nil, "its workload runs": p.stray, "young": young,
	})
}
