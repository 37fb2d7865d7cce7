package lab

import (
	"crypto/rand"
	"embed"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/swab-gc/swab/test/lab/tools"
)

const (
	kubeletKubeconfig = "/etc/kubernetes/kubelet.conf"
	kubeletClientPair = "/var/lib/kubelet/pki/kubelet-client-current.pem"
)

// skeleton is copied to each node's disk, with values in place of its ${VARIABLES}.
//
//go:embed skeleton
var skeleton embed.FS

func (n *Node) writeDisk() error {
	// Whoever can reach the node's socket is root on it.
	if err := os.MkdirAll(n.spec.Dir, 0o700); err != nil {
		return err
	}
	var errs []error
	for _, dir := range []string{"/etc/kubernetes/manifests", "/root", "/tmp", "/var/log", "/var/tmp"} {
		errs = append(errs, os.MkdirAll(n.onDisk(dir), 0o755))
	}
	return errors.Join(errors.Join(errs...),
		os.Chmod(n.onDisk("/tmp"), fs.ModeSticky|0o777),
		os.Chmod(n.onDisk("/var/tmp"), fs.ModeSticky|0o777),
		// Relative, so that Path stays inside the node.
		os.Symlink("../run", n.onDisk("/var/run")),
		n.writeSkeleton(), n.writeCredentials(), n.copyPlugins())
}

func (n *Node) writeSkeleton() error {
	machineID := make([]byte, 16)
	if _, err := rand.Read(machineID); err != nil {
		return err
	}
	values := strings.NewReplacer("${NAME}", n.Name, "${IP}", n.IP, "${POD_CIDR}", n.PodCIDR,
		"${MACHINE_ID}", hex.EncodeToString(machineID), "${IMAGE}", Image, "${RUNTIME_SOCKET}", RuntimeSocket)
	return fs.WalkDir(skeleton, "skeleton", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := skeleton.ReadFile(path)
		if err != nil {
			return err
		}
		return n.writeFile(strings.TrimPrefix(path, "skeleton"), []byte(values.Replace(string(content))), 0o644)
	})
}

func (n *Node) writeCredentials() error {
	user := "system:node:" + n.Name
	client, clientErr := n.lab.authority.Client(user, "system:nodes")
	serving, servingErr := n.lab.authority.Server(n.Name, n.IP)
	return errors.Join(clientErr, servingErr,
		n.writeFile("/etc/kubernetes/pki/ca.crt", n.lab.authority.PEM, 0o644),
		n.writeFile("/var/lib/kubelet/pki/kubelet-server.pem", serving, 0o600),
		n.writeFile(kubeletClientPair, client, 0o600),
		n.lab.writeKubeconfig(n.onDisk(kubeletKubeconfig), user,
			&clientcmdapi.AuthInfo{ClientCertificate: kubeletClientPair, ClientKey: kubeletClientPair}))
}

// copyPlugins makes copies, not links, so that a test may overwrite one.
func (n *Node) copyPlugins() error {
	for _, plugin := range []string{"bridge", "host-local", "loopback", "ptp"} {
		binary, err := os.ReadFile(filepath.Join(filepath.Dir(n.lab.programs.paths[tools.CNIPlugins]), plugin))
		if err != nil {
			return err
		}
		if err := n.writeFile("/opt/cni/bin/"+plugin, binary, 0o755); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) writeFile(path string, content []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(n.onDisk(path)), 0o755); err != nil {
		return err
	}
	return os.WriteFile(n.onDisk(path), content, mode)
}

func (n *Node) onDisk(path string) string { return filepath.Join(n.spec.Disk(), path) }
