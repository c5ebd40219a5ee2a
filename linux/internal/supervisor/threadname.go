//go:build linux && (amd64 || arm64)

package supervisor

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/linux/internal/filecall"
	"github.com/sandexec/sandexec/linux/internal/notify"
	"github.com/sandexec/sandexec/profile"
)

// openThreadName answers a call that opens /proc/self/task/ID/comm for writing, as
// pthread_setname_np does to name another thread. The sandbox's /proc is read-only, so
// the command gets that file of the host's. This lends it no right: at each write the
// kernel checks that the writer is a thread of the same process.
func (w *witness) openThreadName(l notify.Listener, n *notify.Call, c *filecall.Call, name filecall.Name) (_ notify.Answer, ok bool) {
	if c.Op != filecall.Open || c.Flags&unix.O_ACCMODE == unix.O_RDONLY || c.MakesName() || path.Base(name.Text) != "comm" {
		return notify.Answer{}, false
	}
	f, found := w.resolve(name, false)
	if !found || f.missing || !w.Profile.AllowsReal(profile.OpRead, f.path) {
		return notify.Answer{}, false
	}
	named, ok := w.threadAt(path.Dir(f.path))
	if !ok {
		return notify.Answer{}, false
	}
	fd, err := w.Task.Open(fmt.Sprintf("task/%d/comm", named), c.Flags&(unix.O_ACCMODE|unix.O_APPEND))
	if err != nil {
		return notify.Answer{}, false
	}
	return l.MoveFile(n.ID, fd, c.Flags), true
}

// threadAt returns our id for the thread of the task's process whose directory is dir.
func (w *witness) threadAt(dir string) (id int, ok bool) {
	if dir == ownThread {
		return w.Task.ID, true
	}
	digits, isThread := strings.CutPrefix(dir, ownProc+"/task/")
	inner, err := strconv.Atoi(digits)
	if !isThread || err != nil {
		return 0, false
	}
	if w.Mark != 0 { // there is no pid namespace
		return inner, true
	}
	threads, _ := w.Task.List("task") // without the list, none matches
	// It is usually the newest that is being named.
	for _, id := range slices.Backward(threads) {
		if status, _ := w.Task.ReadFile(fmt.Sprintf("task/%d/status", id)); status.Last("NSpid", 10) == uint64(inner) {
			return id, true
		}
	}
	return 0, false
}
