//go:build linux && (amd64 || arm64)

package broker

import (
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/notify"
	"github.com/sandexec/sandexec/linux/internal/sys"
)

// umaskLifetime is how long a thread's umask is kept, in nanoseconds. That is too short for
// its id to have passed to another thread.
const umaskLifetime = 100e6

// umasks keeps the umask of the threads that are making files. Only /proc/ID/status tells
// it, and to read that for each file would make an untar a seventh slower.
type umasks struct {
	known map[int]uint64 // by thread
	since int64          // when known was last emptied
	// changing has the new umask of each thread whose call to umask may not have taken effect
	// yet. Threads can share a umask, so nothing is added to known while there is such a call.
	changing map[int]uint64
	current  uint64 // the helper's own
}

// takeUmask gives the helper the task's umask.
func (b *Files) takeUmask() error {
	u, task := &b.umasks, &b.finder.Task
	var now syscall.Timeval
	_ = syscall.Gettimeofday(&now) // it cannot fail
	if age := now.Nano() - u.since; age < 0 || age > umaskLifetime {
		u.known, u.since = map[int]uint64{}, now.Nano()
	}
	umask, ok := u.known[task.ID]
	if !ok {
		settled := b.settleUmasks()
		status, err := task.ReadFile("status")
		if err != nil {
			return err
		}
		if umask = status.Last("Umask", 8); settled {
			u.known[task.ID] = umask
		}
	}
	if umask != u.current {
		_, _ = sys.Call(syscall.SYS_UMASK, uintptr(umask), 0, 0, 0, 0) // it cannot fail
		u.current = umask
	}
	return nil
}

// settleUmasks reports whether every call to umask has taken effect.
func (b *Files) settleUmasks() bool {
	task := &b.finder.Task
	caller := task.ID
	delete(b.umasks.changing, caller) // it has moved on to another call
	for thread, umask := range b.umasks.changing {
		task.Reset(b.proc, thread)
		status, err := task.ReadFile("status")
		gone := err == syscall.ENOENT || err == syscall.ESRCH || err == nil && status.Words("Umask:") == nil
		if gone || err == nil && status.Last("Umask", 8) == umask {
			delete(b.umasks.changing, thread)
		}
	}
	task.Reset(b.proc, caller)
	return len(b.umasks.changing) == 0
}

// serveUmask notes a call to umask, and answers it.
func (b *Files) serveUmask(n *notify.Call) {
	task := &b.finder.Task
	task.Reset(b.proc, int(n.Thread))
	if int32(n.Args[0]) == -int32(syscall.EINTR) {
		// Programs assume that umask cannot fail. If a signal interrupted the previous call, the
		// program saved -EINTR as the old mask and is now restoring it. The mask never changed.
		if status, err := task.Status(); err == nil {
			b.listener.Answer(n.ID, notify.Value(int(status.Last("Umask", 8))))
			return
		}
	}
	b.settleUmasks()
	clear(b.umasks.known)
	b.umasks.changing[task.ID] = n.Args[0] & 0o777
	b.listener.Answer(n.ID, notify.Continue)
}
