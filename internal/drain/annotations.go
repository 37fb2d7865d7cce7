package drain

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The annotations with which a pod says when and how it goes.
const (
	PriorityKey        = "swab.dev/deletion-priority"
	DisableEvictionKey = "swab.dev/disable-eviction"
)

// aliases are node-detacher's keys. Ours win where a pod has both.
var aliases = map[string]string{
	PriorityKey:        "node-detacher.variant.run/deletion-priority",
	DisableEvictionKey: "node-detacher.variant.run/disable-eviction",
}

// wishes are what a pod's annotations ask for. A bad one counts as absent, and is described.
type wishes struct {
	annotated bool
	priority  int64
	delete    bool

	badPriority, badDelete string
}

func wishesOf(pod *corev1.Pod) (w wishes) {
	if key, value, found := annotation(pod, PriorityKey); found {
		if priority, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64); err == nil {
			w.annotated, w.priority = true, priority
		} else {
			w.badPriority = fmt.Sprintf("%s is %.40q, and must be a 64-bit integer", key, value)
		}
	}
	if key, value, found := annotation(pod, DisableEvictionKey); found {
		if w.delete = value == "true"; !w.delete && value != "false" {
			w.badDelete = fmt.Sprintf(`%s is %.40q, and only "true" bypasses budgets`, key, value)
		}
	}
	return w
}

func annotation(pod *corev1.Pod, key string) (foundKey, value string, found bool) {
	for _, candidate := range []string{key, aliases[key]} {
		if value, found := pod.Annotations[candidate]; found {
			return candidate, value, true
		}
	}
	return "", "", false
}
