//go:build linux && (amd64 || arm64)

package helper

import (
	"syscall"
	"unsafe"

	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// A task is what a new process does. It finds its input in a global.
//
// Such a process has no Go runtime. All that it calls must be nosplit and
// norace, and must neither allocate nor store a pointer. Package syscall's own
// fork will not do: with CLONE_PARENT it loses the pid when exec fails.
type task func()

// clone makes a process that calls t, and returns its pid or a negated errno.
// With no stack the process uses this one, below the caller's frames.
// The kernel ignores cookie, but the filter sees it.
//
// A call by name from assembly would go through a wrapper, which the race
// detector instruments.
func clone(flags, stack uintptr, cookie uint64, t task) int

// trap makes a system call, and returns its result or a negated errno. Built
// without optimisation, syscall.RawSyscall takes more stack than a task may.
func trap(number, a, b, c, d uintptr) int

// trapWithCookie is trap for a watched call, which must not wait for the broker.
func trapWithCookie(number, a, b, c, cookie uintptr) int

// A stack is for a task that runs beside the helper.
type stack [4096]byte

func (s *stack) top() uintptr { return uintptr(unsafe.Pointer(&s[len(s)-1])) &^ 15 }

// fork starts t as a child of the helper's parent. It shares our memory, since
// to copy that costs a tenth of a launch.
func fork(flags, stack uintptr, t task) (int, error) {
	pid := clone(flags|syscall.CLONE_VM|syscall.CLONE_PARENT|uintptr(syscall.SIGCHLD), stack, uint64(sys.Cookie), t)
	if pid < 0 {
		return 0, fail(wire.StepFork, "", syscall.Errno(-pid))
	}
	return pid, nil
}

// announce tells the caller whom to reap, should the helper die before it replies.
//
//go:nosplit
//go:norace
func announce() {
	var frame [wire.HeaderSize]byte
	trap(syscall.SYS_SENDTO, wire.ControlFD, uintptr(unsafe.Pointer(&frame)), wire.HeaderSize, syscall.MSG_NOSIGNAL)
}

// raw takes pointers only from nosplit callers, whose stack cannot move.
//
//go:nosplit
//go:norace
func raw(number, a, b, c uintptr) syscall.Errno { return errnoOf(trap(number, a, b, c, 0)) }

//go:nosplit
//go:norace
func errnoOf(result int) syscall.Errno { return syscall.Errno(max(-result, 0)) }

//go:nosplit
//go:norace
func setDisposition(sig syscall.Signal, ignore bool) syscall.Errno {
	var action struct{ handler, flags, restorer, mask uint64 }
	if ignore {
		action.handler = 1
	}
	return errnoOf(trap(syscall.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action)), 0, 8))
}

//go:nosplit
//go:norace
func setSignalMask(mask uint64) syscall.Errno {
	return errnoOf(trap(syscall.SYS_RT_SIGPROCMASK, sigSetMask, uintptr(unsafe.Pointer(&mask)), 0, 8))
}

//go:nosplit
//go:norace
func setCapabilities(effective, permitted, inheritable uint64) syscall.Errno {
	header := struct{ version, pid uint32 }{version: sys.CapabilityVersion3}
	data := [2][3]uint32{
		{uint32(effective), uint32(permitted), uint32(inheritable)},
		{uint32(effective >> 32), uint32(permitted >> 32), uint32(inheritable >> 32)},
	}
	return raw(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&data)), 0)
}

//go:nosplit
//go:norace
func loadFilter(prog *syscall.SockFprog) syscall.Errno {
	return raw(syscall.SYS_PRCTL, syscall.PR_SET_SECCOMP, seccompModeFilter, uintptr(unsafe.Pointer(prog)))
}
