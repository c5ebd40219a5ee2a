//go:build linux && (amd64 || arm64)

package filecall

import (
	"strconv"
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/sys"
)

// handles are descriptors of a thread that makes one call after another. Through them its
// directories are opened in half the time that its id takes. They stand for that very
// thread, so they fail if it has ended and its id has passed to another.
type handles struct {
	thread int
	open   bool
	// The thread's directory in /proc, and its pidfd. Either may be -1.
	dir, pidfd int
	// mayNotBorrow is set once the host has refused pidfd_getfd, as Docker and Yama do.
	mayNotBorrow bool
}

// directory returns a descriptor of what the thread has open as fd, or of its working
// directory. If it fails, the caller must go by the thread's id.
func (h *handles) directory(proc, thread int, fd int32) (dir int, ok bool) {
	if h.thread != thread {
		h.close()
		h.thread = thread
		return -1, false
	}
	if !h.open {
		h.openFor(proc)
	}
	var err error
	switch {
	case fd == sys.AtFDCWD:
		dir, err = sys.Open(h.dir, "cwd", sys.OpenHow{Flags: sys.OPath})
	case h.pidfd < 0:
		dir, err = sys.Open(h.dir, "fd/"+strconv.Itoa(int(fd)), sys.OpenHow{Flags: sys.OPath})
	default:
		dir, err = sys.Call(sys.PidfdGetfd, uintptr(h.pidfd), uintptr(fd), 0, 0, 0)
		h.mayNotBorrow = err == syscall.EPERM || err == syscall.ENOSYS
	}
	if err != nil {
		h.close()
	}
	return dir, err == nil
}

func (h *handles) openFor(proc int) {
	h.open, h.pidfd = true, -1
	h.dir, _ = sys.Open(proc, strconv.Itoa(h.thread), sys.OpenHow{Flags: sys.OPath}) // its use then fails
	if h.mayNotBorrow {
		return
	}
	var err error
	if h.pidfd, err = sys.Call(sys.PidfdOpen, uintptr(h.thread), sys.PidfdThread, 0, 0, 0); err == syscall.EINVAL {
		h.pidfd, _ = sys.Call(sys.PidfdOpen, uintptr(h.thread), 0, 0, 0, 0) // before Linux 6.9 only a main thread has one
	}
}

func (h *handles) close() {
	if h.open {
		sys.Close(h.dir)
		sys.Close(h.pidfd)
	}
	h.open = false
}
