package draincmd

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// nextStep is what a person can do about one cause. Its reason is empty if it is about the drain as a whole.
type nextStep struct {
	Reason  report.Reason `json:"reason,omitempty"`
	Do      string        `json:"do"`
	Command string        `json:"command,omitempty"`
}

func printSteps(out io.Writer, steps []nextStep) {
	for _, step := range steps {
		if step.Command == "" {
			fmt.Fprintf(out, "next: %s.\n", report.Printable(step.Do))
		} else {
			fmt.Fprintf(out, "next: %s:\n  %s\n", report.Printable(step.Do), step.Command)
		}
	}
}

// commands writes commands for the user's own cluster.
type commands struct {
	// program is "swab" or "kubectl swab", and thisDrain the arguments of the drain that has just ended.
	program, thisDrain, clusterFlags []string
}

func commandsFor(command *cobra.Command, args []string) commands {
	return commands{
		program: strings.Fields(command.Root().DisplayName()), clusterFlags: cmdutil.ClusterFlags(command),
		thisDrain: slices.Concat([]string{"drain"}, args, cmdutil.PassedFlags(command, func(string) bool { return true })),
	}
}

func (c commands) swab(args ...string) string {
	return report.ShellLine(slices.Concat(c.program, args, c.clusterFlags)...)
}

func (c commands) kubectl(args ...string) string {
	return report.ShellLine(slices.Concat([]string{"kubectl"}, args, c.clusterFlags)...)
}

func (c commands) again(flags ...string) string {
	return report.ShellLine(slices.Concat(c.program, c.thisDrain, flags)...)
}

// nextSteps gives the steps for each cause of what is left, and then those for the drain as a whole.
func (c commands) nextSteps(result plan.Result) (steps []nextStep) {
	left := plan.Where(result.Items, plan.Item.Pending)
	refused := errors.Is(result.Stopped, plan.ErrRefused)
	steps = c.forRefusals(plan.Where(left, func(item plan.Item) bool { return item.Action == plan.Refuse }))
	var causes []report.Reason
	for _, item := range left {
		if !refused && item.Action != plan.Refuse && !slices.Contains(causes, item.Reason) {
			causes = append(causes, item.Reason)
			for _, step := range c.forCause(plan.Where(left, func(other plan.Item) bool { return other.Reason == item.Reason })) {
				step.Reason = item.Reason
				steps = append(steps, step)
			}
		}
	}
	switch {
	case refused && len(steps) == 0:
		steps = append(steps, nextStep{Do: "If you accept what the warnings say, drain without --strict", Command: c.again("--strict=false")})
	case !refused && !result.Drained() && len(result.Items)+len(result.Abandoned) > 0:
		steps = append(steps, nextStep{Do: "To carry on from here, run the same command again", Command: c.again()})
	}
	return append(steps, c.forUndrain(result)...)
}

func (c commands) forUndrain(result plan.Result) []nextStep {
	undrain := func(do string, nodes ...[]string) []nextStep {
		return []nextStep{{Do: do, Command: c.swab(append([]string{"undrain"}, slices.Compact(slices.Sorted(slices.Values(slices.Concat(nodes...))))...)...)}}
	}
	switch {
	case len(result.Abandoned) > 0:
		return undrain("To give the drain up, put what it has cordoned back in service", result.Abandoned)
	case len(result.Tainted) > 0:
		return undrain("kubectl uncordon would leave the taint "+object.DrainTaintKey+". To take pods again, run", result.Tainted, result.Excluded)
	case len(result.Excluded) > 0:
		return undrain("kubectl uncordon would leave the label "+corev1.LabelNodeExcludeBalancers+". To take traffic again, run", result.Excluded)
	}
	return nil
}

const allowDowntime = `If a workload that cannot surge may be down, give its pods the annotation ` + plan.SurgeKey + `: "false", or a rule with action: evict`

// forRefusals gives one command with all the flags that are needed.
func (c commands) forRefusals(items []plan.Item) (steps []nextStep) {
	has := func(reason report.Reason) bool {
		return slices.ContainsFunc(items, func(item plan.Item) bool { return item.Reason == reason })
	}
	var flags, losses []string
	var reason report.Reason
	if slices.ContainsFunc(items, func(item plan.Item) bool { return strings.Contains(item.Message, plan.EmptyDirFlag) }) {
		reason, flags, losses = plan.LocalData, append(flags, plan.EmptyDirFlag), append(losses, "the data in the emptyDirs")
	}
	if has(plan.NoController) {
		reason, flags, losses = plan.NoController, append(flags, "--force"), append(losses, "the pods that have no controller")
	}
	if len(flags) > 0 {
		steps = append(steps, nextStep{reason, "If you can lose " + strings.Join(losses, " and ") + ", allow that", c.again(flags...)})
	}
	if has(plan.DaemonSetPod) {
		steps = append(steps, nextStep{plan.DaemonSetPod, "Let the DaemonSet pods stay", c.again("--ignore-daemonsets")})
	}
	if has(plan.SurgeRefused) {
		steps = append(steps, nextStep{Reason: plan.SurgeRefused, Do: allowDowntime})
	}
	if has(plan.BadAnnotation) {
		steps = append(steps, nextStep{plan.BadAnnotation, "Correct the deletion priority, or drain without the order that annotations set", c.again("--ignore-annotations")})
	}
	return steps
}

// forCause takes items that have the same reason. A command about a pod names the first of them.
func (c commands) forCause(items []plan.Item) []nextStep {
	first := items[0]
	namespace, name, _ := strings.Cut(first.Name, "/")
	step := func(do, command string) []nextStep { return []nextStep{{Do: do, Command: command}} }
	switch first.Reason {
	case plan.Unconfirmed:
		return []nextStep{
			{Do: "Only once you know that the machine of " + first.Node + " is off, mark it out of service, so that Kubernetes deletes its pods and detaches their volumes",
				Command: c.kubectl("taint", "node", first.Node, corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute")},
			{Do: "Or count the node as drained, although those pods may still be running", Command: c.again("--skip-wait-for-delete-timeout=1s")},
		}
	case plan.BudgetNeverAllows, plan.BudgetUnhealthy, plan.BudgetBroken, plan.MultipleBudgets, plan.BudgetWait:
		return step("See which budget holds pod "+first.Name+", and what it requires", c.kubectl("describe", "poddisruptionbudgets", "-n", namespace))
	case plan.WaitsForOperator:
		return step("The operator of pod "+first.Name+" has not let it go, and its log should say why. Leave the budget as it is, because it may protect the last copy of some data", "")
	case plan.Terminating, plan.Finalizer:
		return step("Find out what pod "+first.Name+" is waiting for", c.swab("why", "pod/"+name, "-n", namespace))
	case plan.NamespaceTerminating:
		return step("Find out what namespace "+namespace+" is waiting for", c.swab("why", "namespace/"+namespace))
	case plan.NamespaceGone:
		return step("Delete pod "+first.Name+", which has outlived its namespace", c.kubectl("delete", "pod", name, "-n", namespace))
	case plan.RequestDenied:
		return step("Renew your credentials, or get the permission that the message on pod "+first.Name+" names", "")
	case plan.RequestRefused:
		return step("Ask the owner of the webhook or policy that the message on pod "+first.Name+" names to let the pod go", "")
	case plan.Returned:
		return step("Keep pod "+first.Name+" off the node: narrow the tolerations in its controller's template, and remove any nodeName", "")
	case plan.WaitsToFinish, plan.DoNotDisrupt:
		return step("Wait until pod "+first.Name+" has finished, or remove the rule or the mark that protects it", "")
	case plan.NotAnnotated:
		return step("Remove the pods that have no deletion priority too", c.again("--only-annotated=false"))
	case plan.VolumeAttached:
		return step("See which volumes are still attached, and then read the log of their CSI driver", c.kubectl("get", "volumeattachments"))
	case plan.SurgeRefused:
		return step(allowDowntime, "")
	case plan.SurgeFailed, plan.Surges:
		return step("The count is back, and pod "+first.Name+" still runs. See what became of its new pod", c.kubectl("get", "events", "-n", namespace))
	case plan.AwaitsReplacement:
		return step("See why the replacement pods are not ready", c.kubectl("get", "pods", "-n", namespace, "-o", "wide"))
	case plan.NoAnswer, plan.RequestFailed:
		return step("Check the health of the API server", c.kubectl("get", "--raw=/readyz?verbose"))
	}
	return nil
}
