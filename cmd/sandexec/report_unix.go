//go:build unix

package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// openUnlessNamedPipe opens or creates path for writing, and never waits to do so.
// It accepts a pipe only if path names an open descriptor, as /dev/stdout does.
func openUnlessNamedPipe(path string) (*os.File, error) {
	target, isDescriptor := descriptorPath(path)
	if !isDescriptor {
		target = path
	}
	// A pipe could replace the file after any check of its name, so the open comes
	// first. With O_NONBLOCK, a named pipe that has no reader fails with ENXIO.
	f, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|syscall.O_NONBLOCK, 0o666)
	if errors.Is(err, syscall.ENXIO) && isPipe(target) {
		return nil, errNamedPipe
	}
	if err != nil {
		return nil, err
	}
	if isDescriptor {
		// A write to a full pipe still waits. Linux has opened the pipe anew, and Go
		// polls it. macOS has duplicated the descriptor, whose flags are the user's.
		return f, nil
	}

	info, err := f.Stat()
	if err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		err = errNamedPipe
	}
	if err == nil {
		// Go cannot poll every device, and a write to a slow one must wait, not fail.
		err = syscall.SetNonblock(int(f.Fd()), false)
	}
	if err != nil {
		_ = f.Close() // nothing was written
		return nil, err
	}
	return f, nil
}

func isPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}

// descriptorPath returns the entry of /dev/fd or /proc/PID/fd that path leads to,
// if there is one. It follows links one at a time, because on Linux that entry is
// itself a link, and filepath.EvalSymlinks would go past it.
func descriptorPath(path string) (string, bool) {
	const maxLinks = 40 // as many as Linux follows
	for range maxLinks {
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir)
		if err != nil {
			return "", false
		}
		path = filepath.Join(dir, name)
		if dir == "/dev/fd" || strings.HasPrefix(dir, "/proc/") && filepath.Base(dir) == "fd" {
			return path, true
		}
		path, err = os.Readlink(path)
		if err != nil {
			return "", false
		}
		if !filepath.IsAbs(path) {
			path = dir + "/" + path // Join would misread ".." after a link
		}
	}
	return "", false
}
