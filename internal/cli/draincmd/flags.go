package draincmd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/drain"
	"github.com/swab-gc/swab/internal/drain/plan"
	"github.com/swab-gc/swab/internal/drain/rulesfile"
	"github.com/swab-gc/swab/internal/drain/staticpod"
	"github.com/swab-gc/swab/internal/kube"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/report/table"
)

// drainFlags are what drain, drained and undrain have in common.
type drainFlags struct {
	connection *genericclioptions.ConfigFlags
	output     *cmdutil.Output
	drainer    drain.Drainer
	// saysOutcome is set by drain, whose document has more in it.
	saysOutcome bool
	// connected, if set, is called before the first request.
	connected func()

	nodeSelector, podSelector, staticPodPath, rules string
	dryRun                                          dryRun
	ignoreDaemonSets, waitForVolumes                bool
}

func (f *drainFlags) register(command *cobra.Command) {
	f.connection = cmdutil.AddConnectionFlags(command, true)
	command.Flags().Lookup("namespace").Usage = "has no effect, as in kubectl drain: a node's pods are in every namespace"
	f.output = cmdutil.AddOutputFlags(command, cmdutil.Wide, cmdutil.Name)
	command.ValidArgsFunction = cmdutil.CompleteNames(f.connection, "nodes")
	command.Flags().Int64Var(&f.drainer.ChunkSize, "chunk-size", 500, "read long lists in pages of this size; 0 reads them whole")
	command.Flags().BoolVar(&f.drainer.IgnoreNotFound, "ignore-not-found", false, "pass over a node that does not exist, and a --selector that matches none")
	command.Flags().StringVarP(&f.nodeSelector, "selector", "l", "", "take the nodes that this label selector matches")
	command.Args = func(_ *cobra.Command, args []string) error {
		if (len(args) == 0) == (strings.TrimSpace(f.nodeSelector) == "") {
			return errors.New("give either the names of nodes or --selector")
		}
		if _, err := labels.Parse(f.nodeSelector); err != nil {
			return fmt.Errorf("--selector: %w", err)
		}
		return nil
	}
}

type dryRun string

const (
	dryRunNone   dryRun = "none"
	dryRunClient dryRun = "client"
	dryRunServer dryRun = "server"
)

func (f *drainFlags) registerDryRun(command *cobra.Command, usage string) {
	f.dryRun = dryRunNone
	command.Flags().VarPF(cmdutil.Choice(&f.dryRun, "string", dryRunClient, dryRunServer, dryRunNone), "dry-run", "",
		usage+": client, or server to have admission and permissions checked too").NoOptDefVal = string(dryRunClient)
}

// registerSelection gives drain and drained the same idea of what has to go.
func (f *drainFlags) registerSelection(command *cobra.Command) {
	flags, o := command.Flags(), &f.drainer
	flags.StringVar(&f.podSelector, "pod-selector", "", "take only the pods that this label selector matches")
	flags.StringVar(&f.rules, "rules", "", "a YAML file that gives priorities and actions to pods that you cannot annotate")
	flags.BoolVar(&o.HonorMarks, "honor-marks", false, "respect the marks that pods have for Karpenter, the cluster autoscaler and Cluster API")
	flags.BoolVar(&o.OnlyAnnotated, "only-annotated", false, "leave pods without a deletion priority to someone else")
	flags.BoolVar(&o.IgnoreAnnotations, "ignore-annotations", false, "treat every pod as unannotated")
	flags.BoolVar(&f.ignoreDaemonSets, "ignore-daemonsets", true, "let unannotated DaemonSet pods stay; if false, they are a reason to refuse")
	flags.BoolVar(&o.Force, "force", false, "allow pods that no controller will replace")
	flags.BoolVar(&o.DeleteEmptyDirData, "delete-emptydir-data", false, "allow pods whose emptyDir data will be lost")
	cmdutil.AddDurationFlag(flags, &o.SkipWaitAfter, "skip-wait-for-delete-timeout", 0, "disregard pods whose deletion is this long overdue; 0 disregards none")
	flags.BoolVar(&f.waitForVolumes, "wait-for-volumes", true, "require that the volumes of pods that have left are detached")
	flags.StringVar(&f.staticPodPath, "static-pod-path", staticpod.DefaultPath, "the kubelet's manifests, a file or a directory, when run on the node")
}

func (f *drainFlags) completeSelection(command *cobra.Command) (err error) {
	o := &f.drainer
	if o.OnlyAnnotated && o.IgnoreAnnotations && f.rules == "" {
		return errors.New("--only-annotated with --ignore-annotations would select no pod")
	}
	if o.PodSelector, err = labels.Parse(f.podSelector); err != nil {
		return fmt.Errorf("--pod-selector: %w", err)
	}
	if command.Flags().Changed("rules") {
		if o.Rules, err = rulesfile.Read(f.rules); err != nil {
			return fmt.Errorf("--rules: %w", err)
		}
	}
	o.HonorSafeToEvict = o.HonorMarks
	o.RefuseDaemonSets, o.SkipVolumes, o.Self = !f.ignoreDaemonSets, !f.waitForVolumes, drain.OwnPod()
	o.OnWarning = func(w plan.Warning) { cmdutil.Warn(command, w.Message) }
	// Away from a node there are no manifests, and nothing is wrong with that.
	if _, err := os.Stat(f.staticPodPath); f.staticPodPath == "" || errors.Is(err, fs.ErrNotExist) && !command.Flags().Changed("static-pod-path") {
		return nil
	}
	var problems []error
	o.StaticPods, problems = staticpod.Read(f.staticPodPath)
	for _, problem := range problems {
		cmdutil.Warn(command, "static pod manifest: "+problem.Error())
	}
	return nil
}

// nodeNames takes NAME and, as kubectl prints it, node/NAME.
func nodeNames(args []string) (names []string, err error) {
	for _, name := range args {
		if kind, rest, found := strings.Cut(name, "/"); found && slices.Contains([]string{"node", "nodes", "no"}, kind) {
			name = rest
		}
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, fmt.Errorf("%q cannot be a node's name, which has only lower-case letters, digits, '-' and '.'", name)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// connect gives the drainer its client, and gives the names of the nodes. It ends the command on any error.
func (f *drainFlags) connect(command *cobra.Command, args []string) ([]string, error) {
	nodes, err := nodeNames(args)
	if err != nil {
		return nil, err
	}
	if f.drainer.ChunkSize < 0 {
		return nil, errors.New("--chunk-size cannot be negative")
	}
	unseen := func(source string, err error) ([]string, error) {
		result := plan.Result{Nodes: nodes, Unseen: []report.Unseen{report.UnseenFrom(source, err)}, Stopped: context.Cause(command.Context())}
		return nil, f.finish(command, result, func(table.Style, plan.Result) string { return "" })
	}
	config, err := f.connection.ToRESTConfig()
	if err != nil {
		return unseen("kubeconfig", err)
	}
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	// No rate limit: a drain bounds its own requests, and the server's 429s are honoured.
	client, err := kube.New(config, nil)
	if err != nil {
		return unseen("kubeconfig", err)
	}
	if f.drainer.Client = client; f.connected != nil {
		f.connected()
	}
	if f.nodeSelector != "" && len(nodes) == 0 {
		if nodes, err = f.drainer.Select(command.Context(), f.nodeSelector); err != nil {
			return unseen("nodes", err)
		}
	}
	return nodes, nil
}
