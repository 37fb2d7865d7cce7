package cnirepair

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node/cni"
)

// Expected is what the flags say that pods should use. The zero value is Calico, where that is found.
type Expected struct {
	Network string
	// Plugins are types that each pod's chain must have.
	Plugins []string
	// Pods selects the pod that provides the network, or else the first plugin.
	Pods labels.Selector
}

// requirement is a plugin or a network that pods must have been attached with.
type requirement struct {
	// name and podName are for messages.
	name, podName string
	// One of plugin and network is set.
	plugin, network string

	// labels selects the pod that provides it on each node, and is nil if that is not known.
	labels labels.Selector
	// Anyone can set a label. Few may also run a DaemonSet, or use the node's network.
	daemonSet, hostNetwork bool
	podOptional            bool
	// needed is nil if the plugin acts for every pod.
	needed func(p runningPod, cniPod *corev1.Pod) bool

	// named is set if a flag asks for it. The others were detected.
	named bool
	// repair is set if a pod that lacks it may be replaced.
	repair bool
}

// known are the plugins that are detected by their pods.
var known = []requirement{
	{name: "Calico", podName: "the CNI's pod", plugin: calicoPlugin, labels: selector("k8s-app in (calico-node,canal)"), daemonSet: true, hostNetwork: true},
	{name: "Cilium", podName: "Cilium's pod", plugin: "cilium-cni", labels: selector("k8s-app=cilium"), daemonSet: true, hostNetwork: true},
	// k3s has Flannel built in.
	{name: "Flannel", podName: "Flannel's pod", plugin: "flannel", labels: selector("app=flannel"), daemonSet: true, hostNetwork: true, podOptional: true},
	{name: "Istio", podName: "Istio's CNI pod", plugin: "istio-cni", labels: selector("k8s-app=istio-cni-node"), daemonSet: true, needed: needsIstio},
	{name: "Linkerd", podName: "Linkerd's CNI pod", plugin: "linkerd-cni", labels: selector("k8s-app=linkerd-cni"), daemonSet: true, needed: needsLinkerd},
}

func selector(text string) labels.Selector {
	parsed, err := labels.Parse(text)
	if err != nil {
		panic(err)
	}
	return parsed
}

// KnownPlugins gives the types of the plugins that are detected.
func KnownPlugins() (types []string) {
	for _, r := range known {
		types = append(types, r.plugin)
	}
	return types
}

var pluginType = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)

// CheckPluginType refuses what repair would wait for in vain.
func CheckPluginType(plugin string) error {
	for _, r := range known {
		if plugin != r.plugin && strings.EqualFold(plugin, r.name) {
			return fmt.Errorf("the type of %s's plugin is %s", r.name, r.plugin)
		}
	}
	if !pluginType.MatchString(plugin) {
		return errors.New(`want the "type" of a plugin in the CNI configuration, such as istio-cni`)
	}
	return nil
}

// requirements gives what the flags name, and then what the node's pods show.
func (e Expected) requirements(pods []corev1.Pod) []requirement {
	var all []requirement
	if e.Network != "" {
		all = append(all, requirement{name: "the network " + e.Network, podName: "the CNI's pod", network: e.Network, named: true, repair: true})
	}
	for _, plugin := range e.Plugins {
		r := requirement{name: "the plugin " + plugin, podName: "the pod of the plugin " + plugin, plugin: plugin, podOptional: true}
		if i := slices.Index(KnownPlugins(), plugin); i >= 0 {
			r = known[i]
		}
		r.named, r.repair = true, true
		all = append(all, r)
	}
	if len(all) > 0 && e.Pods != nil && !e.Pods.Empty() {
		first := &all[0]
		first.labels, first.daemonSet, first.hostNetwork, first.podOptional = e.Pods, false, false, false
	}
	for _, r := range known {
		if !slices.Contains(e.Plugins, r.plugin) && slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return r.runs(&pod) }) {
			// --cni-repair alone is consent for Calico only, so that a version which detects more does not evict more.
			r.repair = r.plugin == calicoPlugin && e.Network == ""
			all = append(all, r)
		}
	}
	return all
}

// runs reports whether this is the pod that provides the CNI on its node.
func (r requirement) runs(pod *corev1.Pod) bool {
	if r.labels == nil || !r.labels.Matches(labels.Set(pod.Labels)) || object.Finished(pod) {
		return false
	}
	owner := metav1.GetControllerOf(pod)
	return (!r.hostNetwork || pod.Spec.HostNetwork) && (!r.daemonSet || owner != nil && owner.Kind == "DaemonSet")
}

func (r requirement) owns(pod *corev1.Pod) bool {
	return r.runs(pod) || r.plugin == calicoPlugin && slices.Contains([]string{"calico-node", "calico-typha"}, pod.Labels["k8s-app"])
}

// matches goes by the plugin or the name alone, so that an upgrade which changes the rest marks nothing.
func (r requirement) matches(config cni.Config) bool {
	if r.plugin != "" {
		return config.Has(r.plugin)
	}
	return config.IsNetwork(r.network)
}

// accepts also takes the network's plugins under another name.
func (c check) accepts(config cni.Config) bool {
	return c.matches(config) || c.plugin == "" && config.SameChain(c.active, c.network)
}
