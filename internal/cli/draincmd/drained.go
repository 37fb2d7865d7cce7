package draincmd

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/drain"
)

// Drained makes the command swab drained.
func Drained() *cobra.Command {
	var f drainFlags
	var options drain.VerifyOptions
	command := &cobra.Command{
		Use: "drained NODE", Short: "Say whether a node is drained, and name what is left",
		Long: `Say whether a node is cordoned and has only the pods that 'swab drain' would leave. It changes nothing,
and works with the kubelet's own credentials.

Exit codes: 0 drained; 3 not drained; 1 it could not be seen, or there is no such node; 2 wrong usage.`,
		Example: `  swab drained node1
  swab drained node1 --wait 10m --kubeconfig /etc/kubernetes/kubelet.conf`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if options.Retries < 0 {
				return errors.New("--retries cannot be negative")
			}
			if err := f.completeSelection(command); err != nil {
				return err
			}
			nodes, err := f.connect(command, args)
			if err != nil {
				return err
			}
			result := f.drainer.Verify(command.Context(), nodes[0], options)
			return f.finish(command, result, drainSummary(result))
		},
	}
	f.register(command)
	f.registerSelection(command)
	flags := command.Flags()
	flags.IntVar(&options.Retries, "retries", 5, "how often to try again after a passing error, which 401, 403 and 404 are not")
	cmdutil.AddDurationFlag(flags, &options.RetryInterval, "retry-interval", 10*time.Second, "the pause before each retry")
	cmdutil.AddDurationFlag(flags, &options.Timeout, "timeout", time.Minute, "give up on a look, with its retries, after this long")
	cmdutil.AddDurationFlag(flags, &options.Wait, "wait", 0, "wait this long for the node to become drained")
	return command
}
