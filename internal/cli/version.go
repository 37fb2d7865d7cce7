package cli

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/swab-gc/swab/internal/cli/cmdutil"
	"github.com/swab-gc/swab/internal/report"
	"github.com/swab-gc/swab/internal/version"
)

func versionCommand() *cobra.Command {
	var format report.Format
	command := &cobra.Command{
		Use: "version", Short: "Print swab's version",
		Example: `  swab version
  swab version -o json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			info, out := version.Get(), command.OutOrStdout()
			switch format {
			case report.JSON:
				err = json.NewEncoder(out).Encode(info)
			case report.YAML:
				var document []byte
				if document, err = yaml.Marshal(info); err == nil {
					_, err = out.Write(document)
				}
			default:
				_, err = fmt.Fprintln(out, "swab version", info)
			}
			if err != nil {
				return cmdutil.Fail(command, err)
			}
			return nil
		},
	}
	cmdutil.AddOutputFlag(command, &format)
	return command
}
