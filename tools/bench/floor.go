//go:build linux

package main

import (
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed testdata/floor.c
var floorSource string

// floor runs commands under the cheapest possible seccomp supervisor, which shows
// how much of the broker's cost is the kernel's.
func floor() way {
	program := *floorProgram
	if program == "" {
		program = filepath.Join(newDir(), "floor")
		cc := exec.Command("cc", "-O2", "-o", program, "-x", "c", "-")
		cc.Stdin = strings.NewReader(floorSource)
		if output, err := cc.CombinedOutput(); err != nil {
			return unavailable("floor", fmt.Errorf("cc: %w\n%s", err, output))
		}
	}
	return prefixed("floor", workspace(false), program, "broker")
}
