//go:build linux

// Bench compares sandexec with os/exec and with other sandboxes, in one run.
//
//	CGO_ENABLED=0 go run ./tools/bench [-time DURATION] [TABLE...]
//
// The tables are start, work, scale and idle. Each way takes its turn in each
// round, so that all meet the same noise, and the figures are medians.
//
// Run as root, it includes codex and srt if they are in PATH. They leave files in
// the temp directory, so it first enters mount and network namespaces of its own,
// with an empty /tmp and a scratch home.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

var (
	budget   = flag.Duration("time", 40*time.Second, "how long a comparison of ten ways goes on")
	parent   = flag.String("dir", "/var/tmp", "where to make the scratch directory")
	isolated = flag.Bool("isolated", false, "for internal use")
)

var goroot string

var tables = []struct {
	name  string
	print func()
}{{"start", startTable}, {"work", workTable}, {"scale", scaleTable}, {"idle", idleTable}}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if os.Geteuid() == 0 && !*isolated {
		cmd := exec.Command("/proc/self/exe", append([]string{"-isolated"}, os.Args[1:]...)...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET}
		if err := cmd.Run(); err != nil {
			log.Fatal(err)
		}
		return
	}
	scratch := must(os.MkdirTemp(*parent, "sandexec-bench"))
	defer os.RemoveAll(scratch)
	goroot = strings.TrimSpace(string(must(exec.Command("go", "env", "GOROOT").Output())))
	check(errors.Join(os.Chdir(scratch), os.Setenv("HOME", newDir()), os.Unsetenv("TMPDIR")))
	if *isolated {
		check(syscall.Mount("tmpfs", "/tmp", "tmpfs", 0, ""))
	}
	for _, table := range tables {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), table.name) {
			table.print()
			fmt.Println()
		}
	}
}

// check panics, so that the scratch directory is still removed.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
