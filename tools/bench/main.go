//go:build linux

// Bench compares sandexec with os/exec and with other sandboxes, in one run.
//
//	CGO_ENABLED=0 go run ./tools/bench [FLAG...] [TABLE...]
//
// The tables are start, work, files, scale and idle. Each way takes its turn in
// each round, so that all meet the same noise, and the figures are medians.
//
// The files table takes minutes, but it can be narrowed:
//
//	CGO_ENABLED=0 go run ./tools/bench -work untar,rm -ways floor,default files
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
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

var (
	budget   = flag.Duration("time", 40*time.Second, "how long a comparison of ten ways goes on, and each kind of work in the files table")
	parent   = flag.String("dir", "/var/tmp", "where to make the scratch directory")
	isolated = flag.Bool("isolated", false, "for internal use")

	onlyWork     = flag.String("work", "", "for the files table, some of untar,clone,rm,npm (default all)")
	onlyWays     = flag.String("ways", "", "for the files table, some of bwrap,codex,floor,default,placeholders,kernel-only,landlock (default all)")
	floorProgram = flag.String("floor", "", "for the files table, a `program` to run as \"program broker COMMAND...\" in place of the built-in floor")
	newDisk      = flag.Bool("newdisk", true, "for the files table, as root, work on a new ext4 image in the scratch directory")
)

var goroot string

var tables = []struct {
	name  string
	print func()
}{{"start", startTable}, {"work", workTable}, {"files", filesTable}, {"scale", scaleTable}, {"idle", idleTable}}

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
	if *floorProgram != "" { // Each way runs in a directory of its own.
		*floorProgram = must(filepath.Abs(must(exec.LookPath(*floorProgram))))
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

// execute runs a command that is not timed, and puts its output in the error.
func execute(argv ...string) error {
	output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", argv[0], err, output)
	}
	return nil
}
