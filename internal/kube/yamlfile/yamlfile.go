// Package yamlfile reads the YAML or JSON that a user names on the command line, and refuses what would exhaust memory.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Read gives a file as UTF-8. Neither it nor what its aliases expand to may be larger than the limit.
func Read(path string, limitMiB int) ([]byte, error) {
	file, limit := os.Stdin, limitMiB<<20
	if path != Stdin {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), int64(limit)+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > limit:
		return nil, fmt.Errorf("%s: it is larger than the limit of %d MiB", path, limitMiB)
	case expandedSize(text, limit) > limit:
		return nil, fmt.Errorf("%s: its YAML aliases expand to more than the limit of %d MiB", path, limitMiB)
	}
	return text, nil
}

// expandedSize counts up to the first document that is not valid. Whoever decodes the text stops there too, with the better message.
func expandedSize(text []byte, limit int) (total int) {
	sizes := map[*yaml.Node]int{}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); total <= limit; {
		var root yaml.Node
		if decoder.Decode(&root) != nil {
			break
		}
		total += sizeOf(&root, sizes, limit)
	}
	return total
}

// sizeOf stops counting just above the limit.
func sizeOf(node *yaml.Node, anchors map[*yaml.Node]int, limit int) int {
	if node.Kind == yaml.AliasNode {
		size, complete := anchors[node.Alias]
		if !complete {
			return limit + 1 // It is inside of what it stands for.
		}
		return size
	}
	size := max(len(node.Value), 1)
	for _, child := range node.Content {
		size = min(size+sizeOf(child, anchors, limit), limit+1)
	}
	if node.Anchor != "" {
		anchors[node] = size
	}
	return size
}

// EachDocument visits the root of each document, up to the first error. It passes over empty ones, such as those around a stray "---".
func EachDocument(text []byte, visit func(root *yaml.Node) error) error {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("it is not valid YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
		case document.Content[0].ShortTag() == "!!null":
			continue
		}
		if err := visit(document.Content[0]); err != nil {
			return err
		}
	}
}

// ErrorAt names the line of a mistake.
func ErrorAt(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", node.Line, fmt.Errorf(format, args...))
}

// Resolve gives what an alias stands for, and any other node as it is.
func Resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
