//go:build linux && (amd64 || arm64)

package sys

import (
	"syscall"
	"unsafe"
)

// ReadMemory fills buf from another thread's memory, as far as that is mapped,
// and returns the number of bytes.
func ReadMemory(thread int, address uint64, buf []byte) (int, error) {
	local := syscall.Iovec{Base: &buf[0], Len: uint64(len(buf))}
	remote := [2]uint64{address, uint64(len(buf))}
	n, _, errno := syscall.Syscall6(sysProcessVMReadv, uintptr(thread), uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// EffectiveCapabilities returns those of another thread.
func EffectiveCapabilities(thread int) (uint64, error) {
	header := [2]uint32{CapabilityVersion3, uint32(thread)}
	var data [2]struct{ effective, _, _ uint32 }
	_, _, errno := syscall.RawSyscall(syscall.SYS_CAPGET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&data)), 0)
	if errno != 0 {
		return 0, errno
	}
	return uint64(data[1].effective)<<32 | uint64(data[0].effective), nil
}

// SetCapabilities sets those of the calling thread.
func SetCapabilities(effective, permitted uint64) error {
	header := [2]uint32{CapabilityVersion3, 0}
	data := [2][3]uint32{{uint32(effective), uint32(permitted)}, {uint32(effective >> 32), uint32(permitted >> 32)}}
	_, err := Call(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&data)), 0, 0, 0)
	return err
}

// UnblockSignal lets sig reach the calling thread.
func UnblockSignal(sig syscall.Signal) {
	const unblock = 1
	set := uint64(1) << (sig - 1)
	_, _ = Call(syscall.SYS_RT_SIGPROCMASK, unblock, uintptr(unsafe.Pointer(&set)), 0, unsafe.Sizeof(set), 0) // it cannot fail
}

// SetTimeSlice sets the time slice of the calling thread, in nanoseconds, and with
// 0 restores the default. The scheduler runs a thread with a short slice sooner
// after it wakes. Kernels before 6.12 ignore the setting.
func SetTimeSlice(nanoseconds uint64) {
	const normal, batch = 0, 3
	var attr struct {
		size, policy         uint32
		flags                uint64
		nice, priority       int32
		slice, deadline, gap uint64
	}
	_, err := Call(sysSchedGetattr, 0, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0, 0)
	if err == nil && (attr.policy == normal || attr.policy == batch) {
		attr.slice = nanoseconds
		_, _ = Call(sysSchedSetattr, 0, uintptr(unsafe.Pointer(&attr)), 0, 0, 0) // it is only a hint
	}
}
