//go:build linux && (amd64 || arm64)

package broker

import (
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/sandexec/sandexec/linux/internal/filecall"
	"github.com/sandexec/sandexec/linux/internal/notify"
	"github.com/sandexec/sandexec/linux/internal/sys"
)

const (
	// signalInterval is how often a waiting command is checked for a signal, in nanoseconds.
	signalInterval = 10e6
	// maxSignalChecks bounds the checks for which a signal may stay pending for some other thread.
	maxSignalChecks = 10
	// errRestart is the kernel's ERESTARTSYS. On the way back to the command it becomes
	// EINTR or a new try, as the signal's handler asks, provided that a signal is pending.
	errRestart = syscall.Errno(512)
)

// A waitingCall is an open or a truncate that may wait: for the other end of a named
// pipe, or for a lease to be given up. A thread of its own waits in the kernel, so that
// other processes see it just as they would see the command's.
type waitingCall struct {
	how       sys.OpenHow
	truncates bool
	length    uint64

	listener   notify.Listener
	id         uint64
	file       int
	writesPipe bool
	path       []byte // to file, as a C string
	task       *filecall.Task
	process    int // the id of the task's

	// checks counts the checks in a row at which a signal has been pending for the task's whole process.
	checks int

	finished     atomic.Bool
	interruption atomic.Uintptr // the errno with which to end the call early
}

// wait takes over r's file, and has w answer r later.
func (b *Files) wait(r *request, w *waitingCall) error {
	status, err := b.finder.Task.Status()
	if err != nil || !b.listener.Waiting(r.ID) {
		return err
	}
	w.listener, w.id, w.process = b.listener, r.ID, int(status.Last("Tgid", 10))
	w.writesPipe = r.at.Is(syscall.S_IFIFO) && w.how.Flags&syscall.O_ACCMODE == syscall.O_WRONLY
	w.file, r.at.File = r.at.File, -1
	w.path = []byte(strconv.Itoa(w.file) + "\x00")
	w.task = new(filecall.Task)
	w.task.Reset(b.proc, int(r.Thread))
	b.threads.goWaiting(r.as, w.run)
	return nil
}

func (w *waitingCall) run(err error) {
	defer sys.Close(w.file)
	fd := -1
	if err == nil {
		fd, err = w.call()
	}
	if errno := w.interruption.Load(); err != nil && errno != 0 {
		err = syscall.Errno(errno)
	}
	if err == nil && w.writesPipe && !w.listener.Waiting(w.id) {
		// A reader came between the command's death and our noticing it. It would get the end of
		// the file, where it should have waited for the next writer. So give that writer a second
		// to come, unless the reader leaves, which poll reports as an error.
		_, _ = sys.Poll([]sys.PollFD{{FD: int32(fd)}}, &syscall.Timespec{Sec: 1})
	}
	if w.truncates {
		w.listener.Answer(w.id, notify.Result(err))
	} else {
		w.listener.Answer(w.id, moveFile(w.listener, w.id, fd, w.how.Flags, err))
	}
}

func (w *waitingCall) call() (int, error) {
	defer w.finished.Store(true)
	sys.UnblockSignal(syscall.SIGURG)
	sys.SetTimeSlice(notify.ShortSlice)
	go w.watch(syscall.Gettid())
	if w.truncates {
		return sys.Call(syscall.SYS_TRUNCATE, uintptr(unsafe.Pointer(&w.path[0])), uintptr(w.length), 0, 0, 0)
	}
	cwd := sys.AtFDCWD
	return sys.Call(syscall.SYS_OPENAT, uintptr(cwd), uintptr(unsafe.Pointer(&w.path[0])), uintptr(w.how.Flags|syscall.O_CLOEXEC), 0, 0)
}

// watch ends the wait of our thread when the command's would end: when it dies or gets a
// signal. Nothing tells of a signal, since the kernel holds it back until the call is answered.
func (w *waitingCall) watch(thread int) {
	// Until both threads have run, a killed command still seems to have the pipe open. They take
	// the short time slice so as to run before its parent does.
	runtime.LockOSThread()
	sys.SetTimeSlice(notify.ShortSlice)
	pidfd, _ := sys.Call(sys.PidfdOpen, uintptr(w.process), 0, 0, 0, 0) // without it a death is noticed later
	defer sys.Close(pidfd)
	var errno syscall.Errno
	for errno == 0 {
		_, _ = sys.Poll([]sys.PollFD{{FD: int32(pidfd), Events: sys.PollIn}}, &syscall.Timespec{Nsec: signalInterval})
		if w.finished.Load() {
			return
		}
		errno = w.reasonToStop()
	}
	// To cancel the call, empty its path and signal its thread. Go's handlers have SA_RESTART, so
	// the kernel starts the call again, which then fails with ENOENT. run replaces that error.
	w.interruption.Store(uintptr(errno))
	w.path[0] = 0
	_ = syscall.Tgkill(syscall.Getpid(), thread, syscall.SIGURG)
}

// reasonToStop returns the error with which to end the call, or 0.
func (w *waitingCall) reasonToStop() syscall.Errno {
	if !w.listener.Waiting(w.id) {
		return syscall.EINTR
	}
	status, _ := w.task.ReadFile("status") // without it there is no signal to be seen
	blocked := status.Last("SigBlk", 16)
	own, shared := status.Last("SigPnd", 16)&^blocked, status.Last("ShdPnd", 16)&^blocked
	if w.checks++; shared == 0 {
		w.checks = 0
	}
	switch {
	case own != 0, shared != 0 && w.isOnlyTaker(shared):
		return errRestart
	case w.checks > maxSignalChecks:
		// The signal is probably the task's, but another thread is stuck and may have been chosen.
		// In that case errRestart would reach the program as errno 512.
		return syscall.EINTR
	}
	return 0
}

// isOnlyTaker reports whether only the task can be the thread that the kernel has chosen for one
// of the signals that are pending for its process. Another thread is ruled out if it blocks the
// signal, is in interruptible sleep, or is running and has left the signal pending for long.
func (w *waitingCall) isOnlyTaker(signals uint64) bool {
	threads, err := w.task.List("task")
	for _, id := range threads {
		status, _ := w.task.ReadFile("task/" + strconv.Itoa(id) + "/status")
		state := status.Words("State:")
		passedOver := slices.Contains(state, "S") || slices.Contains(state, "R") && w.checks >= maxSignalChecks
		if id != w.task.ID && !passedOver {
			signals &= status.Last("SigBlk", 16)
		}
	}
	status, _ := w.task.ReadFile("status") // another thread may have taken them meanwhile
	return err == nil && signals&status.Last("ShdPnd", 16) != 0
}
