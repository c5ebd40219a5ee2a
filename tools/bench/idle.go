//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandexec/sandexec/linux"
	"github.com/sandexec/sandexec/profile"
)

// idleTable counts what a sandbox adds to the caller too.
func idleTable() {
	const count = 20
	header("Idle Sandbox", "Private memory", "CPU time in a second")
	for _, engine := range linux.Engines() {
		dir := workspace(false)
		before := privateKiB()
		var all []way
		for range count {
			w := warm(string(engine), dir, runner(engine, profile.Workspace(dir)))
			if all = append(all, w); w.run("sh", "-c", "touch file") != nil {
				break
			}
		}
		if len(all) == count {
			memory := privateKiB() - before
			time.Sleep(time.Second)
			cpu := cpuNanoseconds()
			time.Sleep(time.Second)
			row(string(engine), fmt.Sprintf("%.1f MiB", memory/count/1024), fmt.Sprintf("%.0f µs", (cpuNanoseconds()-cpu)/count/1000))
		}
		closeAll(all)
	}
}

// family returns the /proc directories of this process and its children. An init
// shares its helper's memory.
func family() []string {
	dirs := []string{"/proc/self"}
	for _, status := range must(filepath.Glob("/proc/[0-9]*/status")) {
		text, _ := os.ReadFile(status) // it may have gone
		if field(text, "PPid:") == float64(os.Getpid()) {
			dirs = append(dirs, filepath.Dir(status))
		}
	}
	return dirs
}

func field(text []byte, name string) float64 {
	words := append(strings.Fields(string(text)), name, "0")
	n, _ := strconv.ParseFloat(words[slices.Index(words, name)+1], 64)
	return n
}

func privateKiB() (sum float64) {
	debug.FreeOSMemory()
	for _, dir := range family() {
		if status := must(os.ReadFile(dir + "/status")); !bytes.Contains(status, []byte("sandexec-init")) {
			sum += field(status, "RssAnon:")
		}
	}
	return sum
}

func cpuNanoseconds() (sum float64) {
	for _, dir := range family()[1:] {
		for _, task := range must(filepath.Glob(dir + "/task/*/schedstat")) {
			sum += field(append([]byte("ran: "), must(os.ReadFile(task))...), "ran:")
		}
	}
	return sum
}
