//go:build !linux

package cri

import "net"

func peerPID(*net.UnixConn) (int, error) { return 0, nil }
