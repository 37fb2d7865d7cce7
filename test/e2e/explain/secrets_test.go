//go:build linux

package explain

import (
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/swab-gc/swab/test/fixture"
)

const password = "hunter2"

func secretsStayUnread(c cluster) {
	c.delete(c.create("v1 Secret", "key", `stringData: {password: `+password+`}, metadata: {finalizers: [example.com/cleanup],
		annotations: {kubectl.kubernetes.io/last-applied-configuration: `+password+`}}`, c.create("v1 ConfigMap", "owner", "")), background)
	var reads atomic.Int32
	kubeconfig := fixture.Proxy(c.t, c.Lab, func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path+"/", "/secrets/secrets/") {
			reads.Add(1)
			if first, _, _ := strings.Cut(r.Header.Get("Accept"), ","); !strings.Contains(first, "as=PartialObjectMetadata") {
				c.t.Errorf("%s was asked for as %s", r.URL, first)
			}
		}
		return false
	})
	for _, line := range []string{"why secret/key", "tree cm/owner --cascade=foreground", "scan --stuck-after=0", "fix secret/key"} {
		before := reads.Load()
		got := c.swab(line + " -n secrets -o json --kubeconfig=" + kubeconfig)
		if reads.Load() == before || !strings.Contains(got.Stdout, "example.com/cleanup") || strings.Contains(got.Stdout+got.Stderr, password) {
			c.t.Errorf("swab %s made %d reads of Secrets, and gave %+v", line, reads.Load()-before, got)
		}
	}
}
