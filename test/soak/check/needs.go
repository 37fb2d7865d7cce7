package check

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	// Scratch is an emptyDir, in which a pod that has it keeps the file "data" with Content of its UID.
	Scratch = "scratch"
	// ContentLines is the length of Content.
	ContentLines = 100

	// wiredDir has a file for each sandbox with its address and its namespace. The soak's CNI plugin writes those.
	wiredDir = "/run/soak/wired"

	itsProcess = "its process"
)

// Content is what a file of that name or owner must hold.
func Content(seed string) []byte { return bytes.Repeat([]byte(seed+"\n"), ContentLines) }

type pod struct {
	name, uid string
}

func podOf(c *runtimeapi.Container) pod {
	return pod{name: c.GetLabels()["io.kubernetes.pod.name"], uid: c.GetLabels()["io.kubernetes.pod.uid"]}
}

func (p pod) permanent() bool { return strings.HasPrefix(p.name, Permanent) }

// A need is one thing that a running container must not lose.
type need struct {
	pod             pod
	container, what string
}

func (k need) String() string {
	return fmt.Sprintf("container %.12s of pod %s (%s) lost %s", k.container, k.pod.name, k.pod.uid, k.what)
}

// needs says which of a container's needs are met.
func (n *Node) needs(c *runtimeapi.Container) map[need]bool {
	owner, sandbox := podOf(c), c.GetPodSandboxId()
	met := map[need]bool{}
	note := func(what string, ok bool) { met[need{owner, c.GetId(), what}] = ok }
	exists := func(path string) {
		_, err := os.Lstat(n.Path(path))
		note(path, err == nil)
	}
	read := func(path string) []byte {
		content, _ := os.ReadFile(n.Path(path))
		return content
	}
	if c.GetMetadata().GetName() == Steady {
		note(itsProcess, true)
	}
	dir := "/var/lib/kubelet/pods/" + owner.uid
	exists(dir + "/containers/" + c.GetMetadata().GetName())
	exists(fmt.Sprintf("/var/log/pods/default_%s_%s", owner.name, owner.uid))
	if strings.Contains(owner.name, Scratch) && c.GetMetadata().GetName() != "init" {
		note("its data", bytes.Equal(read(dir+"/volumes/kubernetes.io~empty-dir/"+Scratch+"/data"), Content(owner.uid)))
	}
	// A sandbox on the node's own network has no file.
	if address, pin, wired := strings.Cut(strings.TrimSpace(string(read(filepath.Join(wiredDir, sandbox)))), " "); wired {
		note("its reservation of "+address, bytes.HasPrefix(read("/var/lib/cni/networks/lab/"+address), []byte(sandbox)))
		exists("/var/lib/cni/results/lab-" + sandbox + "-eth0")
		exists(pin)
	}
	return met
}
