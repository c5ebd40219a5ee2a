package testbed

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Fault makes a system call fail, if one of its arguments has the bits Value
// under Mask.
type Fault struct {
	Call        uint32
	Arg         uint32 // the index of that argument; zero is the first
	Mask, Value uint32
	Errno       unix.Errno
}

// Program returns f as a seccomp filter.
func (f Fault) Program() []unix.SockFilter {
	return []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: 0},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: f.Call, Jf: 4},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: 16 + 8*f.Arg},
		{Code: unix.BPF_ALU | unix.BPF_AND, K: f.Mask},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: f.Value, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(f.Errno)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
}

// Inject applies f to this process and its descendants, the helper included.
// That needs no seam in the code under test.
func (f Fault) Inject() error {
	_, err := f.load(0)
	return err
}

// TakeListener leaves this process and its descendants no seccomp listener to
// have, as under another supervisor.
func TakeListener() error {
	fd, err := Fault{Call: unix.SYS_SWAPON, Errno: unix.EPERM}.load(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH)
	if err == nil {
		_, err = unix.FcntlInt(fd, unix.F_SETFD, 0) // it counts only while it is open
	}
	return err
}

func (f Fault) load(flags uintptr) (uintptr, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	code := f.Program()
	prog := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags|unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&prog)))
	if errno != 0 {
		return 0, errno
	}
	return result, nil
}
