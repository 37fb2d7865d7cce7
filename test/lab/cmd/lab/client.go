package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/swab-gc/swab/test/lab"
)

// send gives an order to the running lab, and becomes the program that it answers with, if any.
func send(ctx context.Context, order Order) error {
	conn, err := connect(ctx)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var invocation Invocation
	if err := rpc.NewClient(conn).Call("Control.Do", order, &invocation); err != nil || invocation.Path == "" {
		return err
	}
	if invocation.Dir != "" {
		os.Clearenv()
		if err := os.Chdir(invocation.Dir); err != nil {
			return err
		}
	}
	for _, variable := range invocation.Env {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return syscall.Exec(invocation.Path, invocation.Args, os.Environ())
}

func connect(ctx context.Context) (net.Conn, error) {
	dirs, err := lab.Dirs()
	if dir := os.Getenv("SWAB_LAB"); dir != "" {
		dirs = []string{dir}
	} else if err != nil {
		return nil, err
	}
	var last net.Conn
	var answering []string
	for _, dir := range dirs {
		if conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(dir, controlSocket)); err == nil {
			last, answering = conn, append(answering, dir)
		}
	}
	switch len(answering) {
	case 0:
		return nil, errors.New(`no lab is up for this user: start one with "lab up"`)
	case 1:
		return last, nil
	}
	return nil, fmt.Errorf("several labs are up: set SWAB_LAB to one of %s", strings.Join(answering, ", "))
}
