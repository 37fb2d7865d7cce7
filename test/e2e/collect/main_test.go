//go:build linux

// Package collect tests the owner-reference collector against real API servers and controllers.
package collect

import (
	"testing"

	"github.com/swab-gc/swab/test/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m.Run) }
