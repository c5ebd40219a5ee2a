//go:build linux

package main

import (
	"log"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// enterNewDisk changes to an empty ext4 filesystem on a loop device, and returns
// a function that changes back. On a shared filesystem, the cost of making a file
// depends on what other programs write and on what was deleted lately.
//
// It needs the benchmark's own mount namespace, whose end frees the device.
// Without that, the working directory stays as it is.
func enterNewDisk() (leave func()) {
	if !*isolated || !*newDisk {
		return func() {}
	}
	previous, dir := must(os.Getwd()), newDir()
	if err := mountNewDisk(dir); err != nil {
		log.Printf("without a filesystem of its own: %v", err)
		return func() {}
	}
	check(os.Chdir(dir))
	return func() {
		check(os.Chdir(previous))
		check(unix.Unmount(dir, unix.MNT_DETACH))
	}
}

func mountNewDisk(dir string) error {
	image := filepath.Join(newDir(), "ext4")
	// Lazy initialization would go on in the background, during the first rounds.
	err := execute("mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0", image, "4G")
	if err != nil {
		return err
	}
	return execute("mount", "-o", "loop", image, dir)
}

// syncDisk writes back the working directory's filesystem, so that the next
// command does not pay for the changes of the last.
func syncDisk() {
	dir := must(os.Open("."))
	defer dir.Close()
	check(unix.Syncfs(int(dir.Fd())))
}
