package check

import (
	"crypto/sha256"
	"fmt"
)

// shimFiles is what the shim of a sandbox with a running container must keep. If the shim itself were ended,
// containerd would remove them and kill the container.
func shimFiles(sandbox string) []string {
	return []string{
		"/run/containerd/io.containerd.runtime.v2.task/k8s.io/" + sandbox + "/config.json",
		fmt.Sprintf("/run/containerd/s/%x", sha256.Sum256([]byte("/run/containerd/containerd.sock/k8s.io/"+sandbox))),
	}
}
