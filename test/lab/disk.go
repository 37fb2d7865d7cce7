package lab

import (
	"crypto/rand"
	"debug/elf"
	"embed"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/swab-gc/swab/test/lab/tools"
)

const kubeletClientPair = "/var/lib/kubelet/pki/kubelet-client-current.pem"

// skeleton is copied to each node's disk, with values in place of its ${VARIABLES}: the part that
// is common, and those for the node's hardware, shape and runtime.
//
//go:embed skeleton
var skeleton embed.FS

// A disk is the directory that will be a node's root.
type disk struct {
	node *Node
	root string
}

// writeFiles takes the hardware's part of the skeleton, and pairs of variables and values.
func (d disk) writeFiles(part string, variables ...string) error {
	n := d.node
	machineID := make([]byte, 16)
	if _, err := rand.Read(machineID); err != nil {
		return err
	}
	values := strings.NewReplacer(append(variables, "${NAME}", n.Name, "${IP}", n.IP, "${POD_CIDR}", n.PodCIDR,
		"${MACHINE_ID}", hex.EncodeToString(machineID), "${IMAGE}", Image, "${RUNTIME_SOCKET}", n.Socket(), "${AKS_LABELS}", aksLabels)...)
	if CRIO() {
		if err := d.writeSkeleton("skeleton/crio", values); err != nil {
			return err
		}
	}
	return errors.Join(d.writeSkeleton("skeleton/common", values), d.writeSkeleton("skeleton/"+part, values), d.writeShape(values),
		os.MkdirAll(d.path("/etc/kubernetes/manifests"), 0o755), d.writeCredentials(), d.copyPlugins())
}

func (d disk) writeSkeleton(top string, values *strings.Replacer) error {
	return fs.WalkDir(skeleton, top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := skeleton.ReadFile(path)
		if err != nil {
			return err
		}
		return writeFile(d.path(strings.TrimPrefix(path, top)), []byte(values.Replace(string(content))), 0o644)
	})
}

func (d disk) writeCredentials() error {
	n := d.node
	user := "system:node:" + n.Name
	client, clientErr := n.lab.authority.Client(user, "system:nodes")
	serving, servingErr := n.lab.authority.Server(n.Name, n.IP)
	return errors.Join(clientErr, servingErr,
		writeFile(d.path("/etc/kubernetes/pki/ca.crt"), n.lab.authority.PEM, 0o644),
		writeFile(d.path("/var/lib/kubelet/pki/kubelet-server.pem"), serving, 0o600),
		writeFile(d.path(kubeletClientPair), client, 0o600),
		n.lab.writeKubeconfig(d.path(n.KubeletKubeconfig()), user,
			&clientcmdapi.AuthInfo{ClientCertificate: kubeletClientPair, ClientKey: kubeletClientPair}))
}

// copyPlugins makes copies, not links, so that a test may overwrite one.
func (d disk) copyPlugins() error {
	errs := []error{d.copy(d.node.lab.programs.paths["portmap"], "/opt/cni/bin/portmap")}
	for _, plugin := range []string{"bridge", "host-local", "loopback", "ptp"} {
		errs = append(errs, d.copy(filepath.Join(filepath.Dir(d.node.lab.programs.paths[tools.CNIPlugins]), plugin), "/opt/cni/bin/"+plugin))
	}
	return errors.Join(errs...)
}

// installProgram takes along the libraries that a program loads from its conda prefix.
func (d disk) installProgram(program, name string) error {
	file, err := elf.Open(program)
	if err != nil {
		return err
	}
	defer file.Close()
	libraries, err := file.ImportedLibraries()
	errs := []error{err, d.copy(program, "/usr/local/bin/"+name)}
	for _, library := range libraries {
		path := filepath.Join(program, "../../lib", library)
		if err := d.copy(path, path); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (d disk) copy(program, to string) error {
	binary, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	return writeFile(d.path(to), binary, 0o755)
}

func (d disk) path(onNode string) string { return filepath.Join(d.root, onNode) }

func writeFile(path string, content []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// A child forked now would hold the file open for writing until its exec, and running the file would give "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, content, mode)
}

// WriteProgram writes a file on this machine that can be executed at once, whatever other goroutines start meanwhile.
func WriteProgram(path string, content []byte) error { return writeFile(path, content, 0o755) }
