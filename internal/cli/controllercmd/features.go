package controllercmd

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/swab-gc/swab/gc"
	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/cluster/podgc"
	"github.com/swab-gc/swab/internal/controller"
	"github.com/swab-gc/swab/internal/daemon"
	"github.com/swab-gc/swab/internal/drain"
	draincontroller "github.com/swab-gc/swab/internal/drain/controller"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/drain/rulesfile"
	"github.com/swab-gc/swab/internal/drain/webhook"
)

type ownerFlags struct {
	on      bool
	ignore  []string
	options gc.Options
}

func (f *ownerFlags) register(flags *pflag.FlagSet) string {
	const switchName = "enable-garbage-collector"
	flags.BoolVar(&f.on, switchName, false, "collect objects whose owners are gone")
	flags.IntVar(&f.options.Workers, "concurrent-gc-syncs", gc.DefaultWorkers, "how many objects are collected at once")
	flags.StringSliceVar(&f.ignore, "ignore-resources", nil, "types never to watch or collect, as secrets, widgets.example.com or *.example.com")
	flags.BoolVar(&f.options.CollectUnservedReferences, "collect-unserved-references", false, "also collect objects whose owner's API is no longer served")
	return switchName
}

func (f *ownerFlags) enabled() bool { return f.on }

func (f *ownerFlags) complete(options *controller.Options) error {
	if f.options.Workers < 1 {
		return errors.New("--concurrent-gc-syncs must be 1 or more")
	}
	for _, name := range f.ignore {
		name = strings.TrimSpace(name)
		if len(validation.IsDNS1123Subdomain(strings.TrimPrefix(name, "*."))) > 0 {
			return fmt.Errorf("--ignore-resources: %q is not a resource; want its plural in lower case and its group, as in deployments.apps", name)
		}
		f.options.IgnoreResources = append(f.options.IgnoreResources, schema.ParseGroupResource(name))
	}
	if f.on {
		options.Owners = &f.options
	}
	return nil
}

type podGCFlags struct {
	on       bool
	selector string
	options  podgc.Options
}

func (f *podGCFlags) register(flags *pflag.FlagSet) string {
	const switchName = "enable-pod-gc"
	o := &f.options
	flags.BoolVar(&f.on, switchName, false, "delete finished pods, and pods that no kubelet will finish")
	flags.IntVar(&o.Threshold, "terminated-pod-gc-threshold", 12500, "how many finished pods may stay; 0 or less is no limit")
	cmdutil.AddDurationFlag(flags, &o.SucceededAfter, "delete-succeeded-after", 0, "delete a pod this long after it succeeded; 0 is never")
	cmdutil.AddDurationFlag(flags, &o.FailedAfter, "delete-failed-after", 0, "delete a pod this long after it failed; 0 is never")
	flags.StringSliceVar(&o.Namespaces, "pod-gc-namespaces", nil, "collect pods only in these namespaces (default: all)")
	flags.StringVar(&f.selector, "pod-gc-selector", "", "collect only pods with these labels")
	cmdutil.AddDurationFlag(flags, &o.Interval, "pod-gc-interval", 20*time.Second, "the time between passes of the pod collector")
	flags.IntVar(&o.MaxDeletions, "pod-gc-max-deletions", 500, "the most pods that one pass deletes, earlier failures last; 0 is no cap")
	cmdutil.AddDurationFlag(flags, &o.NodeGrace, "pod-gc-node-quarantine", 40*time.Second, "how long a node must be missing before its pods are deleted")
	return switchName
}

func (f *podGCFlags) enabled() bool { return f.on }

func (f *podGCFlags) complete(options *controller.Options) (err error) {
	o := &f.options
	switch {
	case o.Interval == 0:
		return errors.New("--pod-gc-interval must be more than 0")
	case o.MaxDeletions < 0:
		return errors.New("--pod-gc-max-deletions cannot be negative")
	// A script whose variable was empty did not mean every namespace.
	case o.Namespaces != nil && len(o.Namespaces) == 0:
		return errors.New("--pod-gc-namespaces names no namespace; leave it out to mean all")
	}
	for i, namespace := range o.Namespaces {
		if o.Namespaces[i] = strings.TrimSpace(namespace); len(validation.IsDNS1123Label(o.Namespaces[i])) > 0 {
			return fmt.Errorf("--pod-gc-namespaces: %q is not the name of a namespace", namespace)
		}
	}
	if o.Selector, err = labels.Parse(f.selector); err != nil {
		return fmt.Errorf("--pod-gc-selector: %w", err)
	}
	if f.on {
		options.Pods = o
	}
	return nil
}

type drainOnFlags struct {
	triggers     []string
	scope, rules string
	options      draincontroller.Options
	webhook      webhook.Options
}

func (f *drainOnFlags) register(flags *pflag.FlagSet) string {
	const switchName = "drain-on"
	flags.StringSliceVar(&f.triggers, switchName, nil, "drain nodes that have this mark: cordon, taint:KEY or condition:TYPE; can be repeated")
	flags.StringVar(&f.scope, "drain-scope", "annotated", "which pods a drain removes: annotated (those with a deletion priority) or all")
	flags.IntVar(&f.options.MaxDrains, "max-concurrent-drains", 1, "how many nodes may have pods leaving at once")
	// These keep the names that they have in swab drain, whose messages suggest them.
	flags.BoolVar(&f.options.Drain.Force, "force", false, "let a drain remove pods that no controller will replace")
	flags.BoolVar(&f.options.Drain.DeleteEmptyDirData, "delete-emptydir-data", false, "let a drain remove pods that have emptyDir volumes")
	flags.StringVar(&f.rules, "rules", "", "a YAML file that gives priorities and actions to pods that you cannot annotate")
	flags.BoolVar(&f.options.Drain.HonorMarks, "honor-marks", true, "leave or wait for the pods that are marked so for Karpenter, the cluster autoscaler or Cluster API")
	flags.BoolVar(&f.options.Drain.HonorSafeToEvict, "honor-safe-to-evict", false, `let a drain remove a pod that is marked safe-to-evict: "true" although it has no controller or has an emptyDir`)
	flags.IntVar(&f.options.MaxByCondition, "max-condition-drains", 1, "how many nodes may be out of service because of a condition alone")
	cmdutil.AddSurgeFlags(flags, &f.options.Drain.Surge, &f.options.Drain.SurgeTimeout, plan.DefaultSurgeTimeout)
	flags.StringVar(&f.webhook.Address, "webhook-bind-address", "", "serve the eviction webhook here, as in :9443, to keep the order and the surges under any drainer")
	flags.StringVar(&f.webhook.CertDir, "webhook-cert-dir", "/etc/swab-webhook", "the directory with the webhook's tls.crt and tls.key")
	flags.BoolVar(&f.webhook.KubeSystem, "hold-kube-system", false, "let the webhook hold evictions in kube-system too")
	cmdutil.AddDurationFlag(flags, &f.webhook.MaxHold, "max-hold", 10*time.Minute, "how long after it first held an eviction from a node the webhook lets all of them pass")
	return switchName
}

func (f *drainOnFlags) enabled() bool { return len(f.triggers) > 0 }

func (f *drainOnFlags) complete(options *controller.Options) error {
	switch {
	case f.scope != "annotated" && f.scope != "all":
		return fmt.Errorf("--drain-scope is %q; want annotated or all", f.scope)
	case f.options.MaxDrains < 1:
		return errors.New("--max-concurrent-drains must be 1 or more")
	case f.options.MaxByCondition < 1:
		return errors.New("--max-condition-drains must be 1 or more")
	case f.options.Drain.SurgeTimeout == 0:
		return errors.New("--surge-timeout must be above 0")
	case f.webhook.MaxHold == 0:
		return errors.New("--max-hold must be above 0; without --webhook-bind-address no eviction is held")
	}
	for _, text := range f.triggers {
		trigger, err := plan.ParseTrigger(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("--drain-on: %w", err)
		}
		f.options.Drain.Triggers = append(f.options.Drain.Triggers, trigger)
	}
	if f.rules != "" {
		var err error
		if f.options.Drain.Rules, err = rulesfile.Read(f.rules); err != nil {
			return fmt.Errorf("--rules: %w", err)
		}
	}
	if f.enabled() {
		f.options.Drain.OnlyAnnotated, f.options.Drain.Self = f.scope == "annotated", drain.OwnPod()
		if options.Drain = &f.options; f.webhook.Address != "" && f.webhook.Address != string(daemon.Off) {
			options.Webhook = &f.webhook
		}
	}
	return nil
}
