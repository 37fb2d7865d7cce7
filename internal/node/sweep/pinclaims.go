//go:build linux

package sweep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"sync"

	"github.com/swab-gc/swab/internal/node/cri"
	"github.com/swab-gc/swab/internal/node/host"
)

// pinClaims is the pins that sandboxes refer to.
type pinClaims struct {
	names      map[string]bool
	namespaces map[host.Namespace]bool
}

// readPinClaims gives the claims that it could learn, even with an error about the others.
func (v *view) readPinClaims(ctx context.Context) (pinClaims, error) {
	claims := pinClaims{names: map[string]bool{}, namespaces: map[host.Namespace]bool{}}
	var mutex sync.Mutex
	var unclear error
	forEach(maps.Keys(v.sandboxes), func(id string) {
		status, err := v.pass.node.Runtime.Status(ctx, id)
		var namespace host.Namespace
		if err == nil && status.NetworkPin == "" && !status.HostNetwork && !status.NetworkClosed {
			err = errors.New("its status names no pin")
		} else if err == nil {
			namespace, err = networkOf(status)
		}
		mutex.Lock()
		defer mutex.Unlock()
		claims.names[filepath.Base(status.NetworkPin)], claims.namespaces[namespace] = true, namespace != 0
		if ignore(err, cri.ErrNoSandbox) != nil {
			unclear = fmt.Errorf("sandbox %s: %w", shortID(id), err)
		}
	})
	return claims, unclear
}
