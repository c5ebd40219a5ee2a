//go:build linux && (amd64 || arm64)

package helper

import (
	"syscall"
	"unsafe"

	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// pid1 is what the sandbox's init works with. When that process ends, the kernel
// kills the rest.
var pid1 struct {
	status           uintptr // a pipe for one errno
	proc, path, name *byte
	stack            stack
}

// startInit returns once init has mounted its own /proc over the host's, which
// only a member of the new namespace can do.
func startInit() (int, error) {
	if err := syscall.Unshare(syscall.CLONE_NEWPID); err != nil {
		return 0, fail(wire.StepUnshare, "for pids", err)
	}
	var status [2]int
	if err := syscall.Pipe2(status[:], syscall.O_CLOEXEC); err != nil {
		return 0, fail(wire.StepFork, "", err)
	}
	defer sys.Close(status[0])
	pid1.status, pid1.proc, pid1.path, pid1.name = uintptr(status[1]), cstring("proc"), cstring("/proc"), cstring("sandexec-init")
	pid, err := fork(0, pid1.stack.top(), runInit)
	sys.Close(status[1])
	sys.Close(wire.LifelineFD)
	if err != nil {
		return 0, err
	}
	errno := []byte{byte(syscall.ESRCH)} // stands if init dies first
	if _, err := syscall.Read(status[0], errno); err != nil {
		return pid, fail(wire.StepProc, "", err)
	}
	return pid, fail(wire.StepProc, "", check(syscall.Errno(errno[0])))
}

//go:nosplit
//go:norace
func runInit() {
	announce()
	// Read-only, since user 0 needs no capability to write /proc/sys.
	const flags = syscall.MS_RDONLY | syscall.MS_NOSUID | syscall.MS_NODEV | syscall.MS_NOEXEC
	proc := uintptr(unsafe.Pointer(pid1.proc))
	errno := errnoOf(trap(syscall.SYS_MOUNT, proc, uintptr(unsafe.Pointer(pid1.path)), proc, flags))
	if errno == 0 {
		errno = setCapabilities(0, 0, 0)
	}
	if errno == 0 {
		errno = raw(syscall.SYS_DUP3, wire.LifelineFD, 0, 0)
	}
	b := byte(errno)
	if raw(syscall.SYS_WRITE, pid1.status, uintptr(unsafe.Pointer(&b)), 1) != 0 || errno != 0 {
		return
	}
	_ = raw(sysCloseRange, 1, lastFD, 0) // the helper has shown that this call works
	_ = raw(syscall.SYS_PRCTL, syscall.PR_SET_NAME, uintptr(unsafe.Pointer(pid1.name)), 0)
	_ = raw(syscall.SYS_READ, 0, uintptr(unsafe.Pointer(&b)), 1) // signals are blocked
}
