//go:build !linux

package e2e

import (
	"testing"

	"github.com/swab-gc/swab/test/lab/labtest"
)

// The suites here and below are built on Linux alone, and go test would pass over them without a word.
func TestEndToEnd(t *testing.T) {
	labtest.SkipIfShort(t, "Linux")
	labtest.Skip(t, "the end-to-end tests need Linux")
}
