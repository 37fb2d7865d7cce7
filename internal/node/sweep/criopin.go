package sweep

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
)

// listCRIOPins finds the pins of IPC and UTS namespaces. CRI-O keeps them beside those of the networks, under the same names.
func listCRIOPins(p *pass, networkDirs []string) (candidates []candidate, err error) {
	if p.node.RuntimeName != "cri-o" {
		return nil, nil
	}
	root := p.node.RuntimeRoot
	for _, networkDir := range networkDirs {
		if filepath.Base(networkDir) != "netns" {
			continue
		}
		for _, nsType := range []string{"ipc", "uts"} {
			dirs, dirsErr := root.ChooseDirs(nil, filepath.Join(filepath.Dir(root.Plain(networkDir)), nsType+"ns"))
			p.lookedIn("netns", dirs...)
			pins, listErr := p.listEntries(dirs, dirsErr, func(dir *string, name string) candidate {
				if !apiUID.MatchString(name) {
					return nil
				}
				return crioPin{pin: pin{entryName: entryName{dir, name}, NSType: nsType, OwnScheme: true}, networkDir: networkDir}
			})
			candidates, err = append(candidates, pins...), errors.Join(err, listErr)
		}
	}
	return candidates, err
}

// crioPin keeps an IPC or UTS namespace alive.
type crioPin struct {
	pin
	networkDir string
}

// An IPC namespace holds shared memory and message queues, which no older release removed.
func (crioPin) optIn() {}

func (p crioPin) name() string { return p.NSType + "/" + p.Base }

// observe spares a healthy node two more passes over every thread: a sandbox that uses one of its pins owns all three.
func (p crioPin) observe(ctx context.Context, v *view) (evidence, error) {
	network, networkErr := v.pass.kernel.namespaceAt(p.networkDir + "/" + p.Base)
	own, ownErr := v.pass.kernel.networkNamespaceOf(os.Getpid())
	members, err := v.networkMembers()
	if err := errors.Join(networkErr, ownErr, err); err != nil {
		return nil, err
	}
	// Every pod on the node's own network is in that one.
	if p.Referenced = network != 0 && network != own && slices.ContainsFunc(members[network], v.inKnownContainer); p.Referenced {
		return p, nil
	}
	return p.pin.observe(ctx, v)
}
