//go:build linux && (amd64 || arm64)

package broker

import (
	"path"
	"strconv"
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/filecall"
	"github.com/sandexec/sandexec/linux/internal/procfile"
	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/text"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// A sandbox with no mounts has the host's /dev. The broker gives it shared memory and
// terminals of its own.

// readName reads the path at p, and moves one in /dev/shm to the sandbox's directory there.
func (b *Files) readName(p filecall.Place) (filecall.Name, error) {
	name, err := b.finder.Task.ReadName(p)
	if err != nil || b.SharedMemory == "" || !text.HasPrefix(name.Text, wire.SharedMemory+"/") {
		return name, err
	}
	if v := b.policy.judge(path.Clean(name.Text)); !v.writable || v.writer != wire.NoWriter {
		return name, nil // the profile has a rule of its own for that path
	}
	cwd := sys.AtFDCWD
	_, err = sys.Call(syscall.SYS_MKDIRAT, uintptr(cwd), uintptr(sys.CString(b.SharedMemory)), 0o700, 0, 0)
	if err != nil && err != syscall.EEXIST {
		return name, filecall.ErrUnknown
	}
	name.Text = b.SharedMemory + name.Text[len(wire.SharedMemory):]
	return name, nil
}

// isOwnTerminal reports whether r opens a new terminal, or one of which the task holds
// either end. The target is open, so its number cannot pass to somebody else's.
func (b *Files) isOwnTerminal(r *request) bool {
	if b.SharedMemory == "" || r.file.Op != filecall.Open || !r.at.Is(syscall.S_IFCHR) || !b.policy.judge(wire.Terminals).writable {
		return false
	}
	dir, number := path.Split(r.at.Path)
	if r.at.Path == "/dev/ptmx" || r.at.Path == wire.Terminals+"/ptmx" {
		return true
	}
	if dir != wire.Terminals+"/" {
		return false
	}
	task := &b.finder.Task
	descriptors, _ := task.List("fd") // without the list, it holds none
	for _, fd := range descriptors {
		info, _ := task.ReadFile("fdinfo/" + strconv.Itoa(fd))
		st, err := task.Stat("fd/" + strconv.Itoa(fd))
		if err == nil && holdsTerminal(info, &st, &r.at.Stat, number) {
			return true
		}
	}
	return false
}

func (b *Files) openTerminal(r *request) error {
	how, err := openHow(&r.file) // its arguments have not been copied if it only reads
	if err != nil {
		return err
	}
	return b.open(r, &arguments{how: how})
}

func holdsTerminal(info procfile.File, held, terminal *syscall.Stat_t, number string) bool {
	if index := info.Words("tty-index:"); len(index) == 1 { // it is a terminal's master
		return index[0] == number
	}
	return held.Dev == terminal.Dev && held.Ino == terminal.Ino && info != "" && info.Last("flags", 8)&sys.OPath == 0
}
