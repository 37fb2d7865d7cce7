// Package staticpod reads which pods a kubelet's manifests define.
package staticpod

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	yamlutil "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// DefaultPath is where kubeadm and most others keep the manifests.
const DefaultPath = "/etc/kubernetes/manifests"

// maxSize is the kubelet's own limit for a manifest.
const maxSize = 10 << 20

// Read gives the pods of one manifest, or of a directory of them. The names are the manifests' own:
// the kubelet appends "-" and the node's name. Like the kubelet it takes any file name that does not
// begin with a dot, and no subdirectory. Each file that cannot be used is a problem, and spoils no other.
func Read(path string) (pods []types.NamespacedName, problems []error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, []error{err}
	}
	files := []string{path}
	if info.IsDir() {
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, []error{err}
		}
		files = nil
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), ".") {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	for _, file := range files {
		found, err := readFile(file)
		if pods = append(pods, found...); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", file, err))
		}
	}
	return pods, problems
}

func readFile(path string) ([]types.NamespacedName, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil || info.IsDir():
		return nil, err
	case !info.Mode().IsRegular(): // Opening a pipe would never return.
		return nil, errors.New("not a regular file")
	case info.Size() > maxSize:
		return nil, fmt.Errorf("larger than the %d MiB that a kubelet reads", maxSize>>20)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// A byte order mark selects UTF-16, and is dropped.
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxSize), unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	if err != nil {
		return nil, err
	}
	return parse(text)
}

type manifest struct {
	Kind     string
	Metadata struct{ Name, Namespace string }
}

func parse(text []byte) (pods []types.NamespacedName, problem error) {
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	documents := yamlutil.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for {
		document, err := documents.Read()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				return pods, err
			}
			if len(pods) == 0 && problem == nil {
				problem = errors.New("it defines no pod")
			}
			return pods, problem
		}
		m, err := decode(document)
		switch {
		case err != nil:
			problem = cmp.Or(problem, err)
		case m == nil: // Only comments.
		case m.Kind != "Pod":
			problem = cmp.Or(problem, fmt.Errorf("its kind is %.40q, not Pod", m.Kind))
		case m.Metadata.Name == "":
			problem = cmp.Or(problem, errors.New("it has no metadata.name"))
		default:
			pods = append(pods, types.NamespacedName{Namespace: cmp.Or(m.Metadata.Namespace, metav1.NamespaceDefault), Name: m.Metadata.Name})
		}
	}
}

// decode tries JSON first, since YAML lacks some of its escapes and forbids some of its tabs.
func decode(document []byte) (m *manifest, err error) {
	if json.Unmarshal(document, &m) == nil {
		return m, nil
	}
	m = nil
	err = yaml.Unmarshal(document, &m)
	return m, err
}
