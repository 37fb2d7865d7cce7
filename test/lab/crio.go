package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

// CRIOSocket is where CRI-O listens on a node.
const CRIOSocket = "/var/run/crio/crio.sock"

const runtimeVariable = "SWAB_LAB_RUNTIME"

// CRIO says whether nodes run CRI-O in place of containerd.
func CRIO() bool { return os.Getenv(runtimeVariable) == "crio" }

func checkRuntimeVariable() error {
	switch choice := os.Getenv(runtimeVariable); {
	case choice != "" && choice != "containerd" && !CRIO():
		return fmt.Errorf(`%s is %q: use "containerd" or "crio"`, runtimeVariable, choice)
	case CRIO() && Virtual():
		return fmt.Errorf(`%s is "crio", and a virtual node can only run containerd`, runtimeVariable)
	}
	return nil
}

// hideHugePages keeps the kubelet from asking for limits on huge pages. Where their controller is
// not mounted, containerd can be told to ignore those limits, and CRI-O fails to start the container.
func (n *Node) hideHugePages(ctx context.Context) error {
	_, err := n.Run(ctx, "sh", "-c", `[ ! -d "$0" ] || mount -t tmpfs -o ro none "$0"`, "/sys/kernel/mm/hugepages")
	return err
}

// loadIntoCRIO needs skopeo, because CRI-O only pulls from registries. It takes the format of `docker save`.
func (n *Node) loadIntoCRIO(ctx context.Context, archive *os.File) error {
	const path = "/var/tmp/image.tar"
	list := n.Command(ctx, "sh", "-ec", `cat >"$0"; skopeo list-tags "docker-archive:$0"`, path)
	list.Stdin = archive
	out, err := n.output(list)
	if err != nil {
		return err
	}
	var listed struct{ Tags []string }
	if err := json.Unmarshal([]byte(out), &listed); err != nil || len(listed.Tags) != 1 {
		return fmt.Errorf("%s must hold one named image, and skopeo lists: %s", archive.Name(), strings.TrimSpace(out))
	}
	_, err = n.Run(ctx, "sh", "-ec", `skopeo copy --quiet "docker-archive:$0" "containers-storage:$1"; rm "$0"`, path, listed.Tags[0])
	return err
}
