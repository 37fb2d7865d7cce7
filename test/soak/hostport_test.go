//go:build linux && soak

package soak

import (
	"context"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/test/fixture"
)

//go:embed portmap.sh
var watchfulPortmap string

const livePort, leakedPort = 8080, 8081

func withHostPort(pod *corev1.PodTemplateSpec) {
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: livePort, ContainerPort: 80}}
}

func (n *node) addPortmap() {
	n.Sh(`mv /opt/cni/bin/portmap /opt/cni/bin/portmap.real`)
	n.Write("/opt/cni/bin/portmap", watchfulPortmap)
	config := n.Read(fixture.CNIConfig)
	end := strings.LastIndex(config, "]")
	n.Write(fixture.CNIConfig, config[:end]+", "+fixture.Portmap("iptables")+config[end:])
	n.Await("the runtime to load portmap", func() error {
		_, err := n.Run(context.Background(), "sh", "-c", "crictl info | grep portmap")
		return err
	})
}

// plantHostPort leaves a rule with its cache entry and, unless a pod has it, its address in the pods' own range.
func (n *node) plantHostPort(r *rand.Rand) {
	id, address := fixture.NewID(), fmt.Sprint(strings.TrimSuffix(n.PodCIDR, "0/24"), 2+r.IntN(60))
	reservation, cache := fixture.IPAMDir+"/lab/"+address, fixture.CacheDir+"/lab-"+id+"-eth0"
	if n.Exec("sh", "-Cc", `printf '%s\r\neth0' "$1" >"$0"`, reservation, id).Code != 0 {
		return
	}
	n.Write(cache, fixture.CacheEntry(id))
	n.PlantHostPort("lab", id, leakedPort, address)
	// The rule has no path, so hostPortsLeft looks for it.
	n.leaks = append(n.leaks, leak{"host-port", cache, ""}, leak{"ipam", reservation, id})
}

func (n *node) hostPortRules(ctx context.Context) (string, error) {
	return n.Run(ctx, "iptables", "-w", "-t", "nat", "-S")
}

// hostPortsLeft holds the rules against the runtime's list.
func (n *node) hostPortsLeft() error {
	left := n.Sh(`known=$(crictl pods -q)
for id in $(iptables -w -t nat -S | grep -oE '[0-9a-f]{64}'); do case $known in *$id*) ;; *) echo "$id" ;; esac; done`)
	if left != "" {
		return fmt.Errorf("these have left rules:\n%s%s", left, n.Exec(n.Binary, "node", "scan").Stdout)
	}
	return nil
}
