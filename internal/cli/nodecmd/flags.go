package nodecmd

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/node"
	"github.com/swab-gc/swab/internal/node/kubelet"
	"github.com/swab-gc/swab/internal/node/sweep"
)

// passFlags is the flags of one pass over a node.
type passFlags struct {
	node       node.Options
	sweep      sweep.Options
	only, skip []string
	remove     []string
	timeout    time.Duration
	set        *pflag.FlagSet
}

func (f *passFlags) register(set *pflag.FlagSet) {
	f.set = set
	set.StringVar(&f.node.RuntimeEndpoint, "runtime-endpoint", "", "the runtime's socket (default: the kubelet's)")
	set.StringVar(&f.node.KubeletRoot, "kubelet-root", "", "the kubelet's root directory (default: detected)")
	set.StringVar(&f.node.Name, "node-name", "", "this node's name (default: the kubelet's)")
	set.StringVar(&f.node.Kubeconfig, "kubeconfig", "", "credentials (default: KUBECONFIG, the pod's ServiceAccount, or the kubelet's own; with --node, as for kubectl)")
	cmdutil.AddDurationFlag(set, &f.sweep.MinAge, "min-age", 10*time.Minute, "leave anything younger than this alone; if not given, it rises to twice the kubelet's runtimeRequestTimeout")
	set.StringSliceVar(&f.only, "only", nil, "look only at these `kinds`: "+strings.Join(sweep.Kinds(), ", "))
	set.StringSliceVar(&f.skip, "skip", nil, "do not look at these `kinds`")
	set.StringSliceVar(&f.remove, "remove", nil, "remove only these `kinds`, or all, and report the rest (default: those in --only, or else "+strings.Join(sweep.DefaultRemovals(), ", ")+")")
	set.IntVar(&f.sweep.MaxRemovals, "max-removals", 256, "the most that a sweep removes of each of sandbox, host-port, ipam, pod-dir and shim; 0 is no cap")
	cmdutil.AddDurationFlag(set, &f.timeout, "timeout", 5*time.Minute, "the limit for the whole pass; one thing gets a third of it, and one call at most 30s")
	for _, dir := range f.dirFlags() {
		set.StringSliceVar(dir.target, dir.name, nil, "the `paths` of "+dir.holds+" (default: detected)")
	}
}

func completeKinds(command *cobra.Command) {
	cmdutil.CompleteFlag(command, "only", sweep.Kinds()...)
	cmdutil.CompleteFlag(command, "skip", sweep.Kinds()...)
	cmdutil.CompleteFlag(command, "remove", append(sweep.RemovableKinds(), sweep.AllKinds)...)
}

type dirFlag struct {
	target      *[]string
	name, holds string
}

func (f *passFlags) dirFlags() []dirFlag {
	dirs := &f.sweep.Dirs
	return []dirFlag{
		{&dirs.CNI.Config, "cni-conf-dir", "the CNI configuration"},
		{&dirs.CNI.IPAM, "ipam-dir", "host-local's data, with a directory for each network"},
		{&dirs.CNI.Cache, "cni-cache-dir", "the CNI cache entries"},
		{&dirs.Plugins, "cni-bin-dir", "the CNI plugins, of which swab runs only portmap"},
		{&dirs.NetworkPins, "netns-dir", "the files that network namespaces are mounted on"},
		{&dirs.PodLogs, "pod-log-dir", "the pods' log directories"},
		{&dirs.ContainerLogs, "container-log-dir", "the links to containers' logs"},
		{&dirs.StaticPods, "static-pod-path", "the static pods' manifests"},
	}
}

// complete checks the flags and derives the rest of the options from them.
func (f *passFlags) complete() (err error) {
	switch {
	case f.sweep.MaxRemovals < 0:
		return errors.New("--max-removals cannot be negative; 0 is no cap")
	case f.timeout == 0:
		return errors.New("--timeout must be more than 0: every pass has a deadline")
	case f.node.Name != "" && len(validation.IsDNS1123Subdomain(f.node.Name)) > 0:
		return fmt.Errorf("--node-name %q is not a node name: those are lower-case DNS names", f.node.Name)
	case f.node.RuntimeEndpoint != "" && !path.IsAbs(kubelet.SocketPath(f.node.RuntimeEndpoint)):
		return fmt.Errorf("--runtime-endpoint %q is not a socket such as unix:///run/containerd/containerd.sock", f.node.RuntimeEndpoint)
	case f.node.KubeletRoot != "" && !path.IsAbs(f.node.KubeletRoot):
		return fmt.Errorf("--kubelet-root %q is not an absolute path", f.node.KubeletRoot)
	case f.set.Changed("only") && len(f.only) == 0:
		// An unset variable in a script must not widen a sweep to everything.
		return errors.New("--only names no kind")
	case f.set.Changed("remove") && len(f.remove) == 0:
		return errors.New("--remove names no kind; to remove nothing, use 'swab node scan' or the agent's --mode report")
	}
	for _, dir := range f.dirFlags() {
		if i := slices.IndexFunc(*dir.target, func(name string) bool { return !path.IsAbs(name) }); i >= 0 {
			return fmt.Errorf("--%s %q is not an absolute path", dir.name, (*dir.target)[i])
		}
	}
	f.sweep.MinAgeIsDefault = !f.set.Changed("min-age")
	f.sweep.ItemLimit = f.timeout / 3
	f.sweep.CallLimit = min(f.sweep.ItemLimit, 30*time.Second)
	f.node.CallLimit = f.sweep.CallLimit
	if f.sweep.Kinds, err = chooseKinds(f.only, f.skip); err != nil {
		return err
	}
	f.sweep.Removable, err = sweep.NewRemovable(f.remove, f.only)
	return err
}

func chooseKinds(only, skip []string) ([]string, error) {
	for _, names := range [][]string{only, skip} {
		for i := range names {
			if names[i] = strings.TrimSpace(names[i]); !slices.Contains(sweep.Kinds(), names[i]) {
				return nil, fmt.Errorf("unknown kind %q; the kinds are %s", names[i], strings.Join(sweep.Kinds(), ", "))
			}
		}
	}
	kinds := slices.DeleteFunc(sweep.Kinds(), func(kind string) bool {
		return len(only) > 0 && !slices.Contains(only, kind) || slices.Contains(skip, kind)
	})
	if len(kinds) == 0 {
		return nil, errors.New("--only and --skip leave no kind to look at")
	}
	return kinds, nil
}
