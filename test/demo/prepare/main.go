// Command prepare builds swab and the demo while it fetches the demo's programs, and says how long is left.
// It imports only the standard library, so that it starts within seconds when the build cache is empty.
// Its arguments are flags for go build.
package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/swab-gc/swab/test/lab/tools"
)

func main() {
	ctx, fetched := context.Background(), make(chan error)
	go func() { fetched <- fetch(ctx) }()
	if err := errors.Join(build(ctx, os.Args[1:]), <-fetched); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// fetch leaves out what this machine cannot get or run. The demo says what that means.
func fetch(ctx context.Context) error {
	cache, err := tools.Open(os.Stdout)
	if err != nil {
		return err
	}
	cache.ReadyMade = true
	names := slices.Concat(tools.APIServer, tools.Controllers, []string{"kubectl"})
	if runtime.GOOS == "linux" && os.Geteuid() == 0 {
		names = slices.Concat(names, tools.Node, tools.Containerd)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return cache.Check(name) != nil })
	cache.Expect(names)
	for _, name := range names {
		if _, err := cache.Find(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

var importPath = regexp.MustCompile(`^[\w./-]+$`)

func build(ctx context.Context, flags []string) error {
	fmt.Println("demo: building swab")
	packages := []string{"./cmd/swab", "./test/demo"}
	list := exec.CommandContext(ctx, "go", append([]string{"list", "-deps", "-f={{if .Stale}}x{{end}}"}, packages...)...)
	list.Stderr = os.Stderr
	stale, err := list.Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	total, began := max(int64(bytes.Count(stale, []byte("x"))), 1), time.Now()
	var started atomic.Int64
	defer tools.Remind(func() {
		count := min(max(started.Load(), 1), total)
		left := time.Since(began) / time.Duration(count) * time.Duration(total-count)
		fmt.Printf("demo: compiling package %d of %d; %s\n", count, total, tools.TimeLeft(left))
	})()

	// With -v, go build names each package as it starts on it.
	command := exec.CommandContext(ctx, "go", slices.Concat([]string{"build", "-v", "-o", "bin/"}, flags, packages)...)
	stderr, err := command.StderrPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if importPath.Match(lines.Bytes()) {
			started.Add(1)
		} else {
			fmt.Fprintln(os.Stderr, lines.Text())
		}
	}
	if err := command.Wait(); err != nil {
		return fmt.Errorf("go build: %w", err)
	}
	return nil
}
