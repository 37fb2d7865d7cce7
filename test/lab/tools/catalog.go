package tools

import (
	"fmt"
	"os"
	"time"
)

const (
	kubernetesVersion   = "1.34.3"
	envtestVersion      = "1.34.1"
	setupEnvtestVersion = "0.25.3"
	etcdVersion         = "3.6.17"
	readyMadeEtcd       = "3.4.16"
	runcVersion         = "1.4.1"
	cniVersion          = "1.3.0"
	portmapVersion      = "1.9.1"
	containerdVersion   = "2.2.10"
	crictlVersion       = "1.34.0"
	linterVersion       = "2.12.2"
	helmVersion         = "4.2.0"
	helm3Version        = "3.19.0"
	goreleaserVersion   = "2.11.2"
	syftVersion         = "1.44.0"
	actionlintVersion   = "1.7.12"
	apidiffVersion      = "0.0.0-20261211212107-2c960c75c82f"
	krewVersion         = "0.4.3"
)

// CNIPlugins names host-local, which stands for the plugins beside it: looking for "bridge"
// would find iproute2's program of that name.
const CNIPlugins = "host-local"

// The programs of each part of a lab.
var (
	APIServer   = []string{"etcd", "kube-apiserver"}
	Controllers = []string{"kube-controller-manager", "kube-scheduler"}
	Node        = []string{"kubelet", "runc", CNIPlugins, "portmap", "busybox"}
	Containerd  = []string{"containerd", "containerd-shim-runc-v2", "ctr"}
	CRIO        = []string{"crio", "pinns", "conmon", "skopeo"}
)

type program struct {
	sources         []source // in order of preference
	readyMade       []source // older builds that need no compiling, for Cache.ReadyMade
	file            string   // its name in a source, if that is another
	remedy          string   // what to install when no source is usable
	usualDirs       []string // where packages put it, off PATH
	static          bool     // it must run in an image that has no libraries
	ignoreInstalled bool
}

// checkers are the programs that check and package swab. No lab runs them.
var checkers = map[string]program{
	"golangci-lint": fromConda("golangci-lint", linterVersion),
	"actionlint":    fromConda("actionlint", actionlintVersion),
	"goreleaser":    fromConda("goreleaser", goreleaserVersion),
	"syft":          fromConda("syft", syftVersion),
	"apidiff":       fromGo("apidiff", apidiffVersion, 20*time.Second, "golang.org/x/exp/cmd/apidiff"),
	"krew":          fromGo("krew", krewVersion, time.Minute, "sigs.k8s.io/krew/cmd/krew"),
	"helm":          fromConda("kubernetes-helm", helmVersion),
	"helm3":         {sources: []source{conda("kubernetes-helm", helm3Version)}, file: "helm", remedy: "micromamba, mamba or conda"},
	// conda-forge's prometheus lacks it. Debian gave it a package of its own in release 13.
	"promtool": {sources: []source{debian("promtool"), debian("prometheus")}, remedy: "apt-get"},
}

func describe(name string) (program, error) {
	if checker, ok := checkers[name]; ok {
		return checker, nil
	}
	switch name {
	case "etcd":
		built := program{sources: []source{etcd(), envtest()}, readyMade: []source{conda("etcd", readyMadeEtcd)}, remedy: "Go, with which the lab builds etcd " + etcdVersion}
		return unlessChosen("SWAB_LAB_ETCD", "etcd", built), nil
	case "kube-apiserver":
		return kubernetes("kubernetes-server", envtest()), nil
	case "kubectl":
		return kubernetes("kubernetes-client", envtest()), nil
	case "kube-controller-manager", "kube-scheduler":
		return kubernetes("kubernetes-server"), nil
	case "kubelet":
		return kubernetes("kubernetes-node"), nil
	case "runc":
		return fromConda("runc", runcVersion), nil
	case CNIPlugins:
		plugins := fromConda("cni-plugins", cniVersion)
		plugins.usualDirs = []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"}
		return plugins, nil
	case "containerd", "containerd-shim-runc-v2", "ctr":
		return containerd()
	case "crio", "pinns":
		return program{remedy: "CRI-O, which the lab cannot fetch"}, nil
	case "conmon", "skopeo":
		return program{remedy: "the package " + name + ", which a node with CRI-O needs"}, nil
	case "portmap":
		// conda-forge's has no nftables backend, and a program of this name on PATH may be the RPC port mapper.
		built := fromGo("portmap", portmapVersion, 10*time.Second, "github.com/containernetworking/plugins/plugins/meta/portmap")
		built.ignoreInstalled, built.readyMade = true, []source{conda("cni-plugins", cniVersion)}
		return built, nil
	case "crictl":
		return fromGo("crictl", crictlVersion, 65*time.Second, "sigs.k8s.io/cri-tools/cmd/crictl"), nil
	case "busybox":
		return program{sources: []source{debian("busybox-static")}, remedy: "a statically linked busybox", static: true}, nil
	}
	return program{}, fmt.Errorf("%q is not one of the lab's programs", name)
}

func kubernetes(pkg string, fallbacks ...source) program {
	return unlessChosen("SWAB_LAB_KUBERNETES", pkg, fromConda(pkg, kubernetesVersion, fallbacks...))
}

// unlessChosen takes no installed program and no fallback for a version that was asked for: those could be another.
func unlessChosen(variable, pkg string, pinned program) program {
	version := os.Getenv(variable)
	if version == "" {
		return pinned
	}
	chosen := fromConda(pkg, version)
	chosen.ignoreInstalled = true
	return chosen
}

func containerd() (program, error) {
	switch choice := os.Getenv("SWAB_LAB_CONTAINERD"); choice {
	case "":
		const cmd = "github.com/containerd/containerd/v2/cmd/"
		built := fromGo("containerd", containerdVersion, 115*time.Second, cmd+"containerd", cmd+"containerd-shim-runc-v2", cmd+"ctr")
		built.readyMade = []source{debian("containerd")}
		return built, nil
	case "debian":
		return program{sources: []source{debian("containerd")}, remedy: "apt-get", ignoreInstalled: true}, nil
	default:
		return program{}, fmt.Errorf(`SWAB_LAB_CONTAINERD is %q: set it to "debian" or unset it`, choice)
	}
}

func fromConda(pkg, version string, fallbacks ...source) program {
	return program{
		sources: append([]source{conda(pkg, version)}, fallbacks...),
		remedy:  "micromamba, mamba or conda, with which the lab fetches " + pkg + " " + version,
	}
}

func fromGo(name, version string, takes time.Duration, packages ...string) program {
	return program{
		sources: []source{goInstall(name, version, takes, packages)},
		remedy:  "Go, with which the lab builds " + name + " " + version,
	}
}
