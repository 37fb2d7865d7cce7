package plan

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The annotations with which a pod says when and how it goes.
const (
	PriorityKey        = "swab.dev/deletion-priority"
	DisableEvictionKey = "swab.dev/disable-eviction"
	SurgeKey           = "swab.dev/surge"
)

// aliases are node-detacher's keys. Ours win where a pod has both.
var aliases = map[string]string{
	PriorityKey:        "node-detacher.variant.run/deletion-priority",
	DisableEvictionKey: "node-detacher.variant.run/disable-eviction",
}

// settings are what a pod's annotations, its rule and its marks ask for together.
type settings struct {
	prioritized             bool
	priority                int64
	delete, deleteAnnotated bool
	surge, surgeAnnotated   bool
	// skip has a reason if the pod is to stay.
	skip  status
	holds []hold

	allowBare, allEmptyDirs bool
	emptyDirs               []string

	source Source
	// markIgnored says that the pod has a mark which would have protected it with HonorMarks.
	markIgnored bool
	// These describe an annotation that counts as absent.
	badPriority, badDelete, badSurge string
}

// hold keeps a running pod on the node until it finishes, or until a time if that is not zero.
type hold struct {
	status
	until time.Time
}

func (c classifier) settingsOf(pod *corev1.Pod) (w settings) {
	if !c.IgnoreAnnotations {
		w = readAnnotations(pod)
	}
	w.surge = w.surge || c.Surge && !w.surgeAnnotated
	c.applyRules(pod, &w)
	c.applyMark(pod, &w)
	return w
}

func readAnnotations(pod *corev1.Pod) (w settings) {
	if key, value, found := annotation(pod, PriorityKey); found {
		if priority, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64); err == nil {
			w.prioritized, w.priority = true, priority
		} else {
			w.badPriority = fmt.Sprintf("%s is %.40q, and must be a 64-bit integer", key, value)
		}
	}
	if key, value, found := annotation(pod, DisableEvictionKey); found {
		// Even a bad value keeps a rule from deleting the pod: when unsure, the budget applies.
		if w.delete, w.deleteAnnotated = value == "true", true; !w.delete && value != "false" {
			w.badDelete = fmt.Sprintf(`%s is %.40q, and only "true" bypasses budgets`, key, value)
		}
	}
	if value, found := pod.Annotations[SurgeKey]; found {
		if w.surge, w.surgeAnnotated = value == "true", value == "true" || value == "false"; !w.surgeAnnotated {
			w.badSurge = fmt.Sprintf(`%s is %.40q, and must be "true" or "false"`, SurgeKey, value)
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
