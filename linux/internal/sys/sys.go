//go:build linux && (amd64 || arm64)

package sys

import (
	"strconv"
	"syscall"
	"unsafe"
)

// Cookie is the secret by which the filter knows the helper's own calls. It is 0
// in the calling program, which is under no filter of ours.
var Cookie uintptr

// Call makes a system call with up to five arguments, and [Cookie] as the sixth,
// which the kernel ignores. Its error is a bare errno.
//
//go:uintptrescapes
func Call(number, a, b, c, d, e uintptr) (int, error) {
	return result(syscall.Syscall6(number, a, b, c, d, e, Cookie))
}

func result(value, _ uintptr, errno syscall.Errno) (int, error) {
	if errno != 0 {
		return -1, errno
	}
	return int(value), nil
}

// CString returns s, which has no NUL, as the kernel takes a string.
func CString(s string) unsafe.Pointer { return terminate(s, make([]byte, 0, len(s)+1)) }

// terminate is CString with a buffer. One on the stack spares the frequent calls an allocation.
func terminate(s string, buf []byte) unsafe.Pointer {
	return unsafe.Pointer(&append(append(buf, s...), 0)[0])
}

// OpenHow is the argument of openat2.
type OpenHow struct{ Flags, Mode, Resolve uint64 }

// Open is openat2. The descriptor is always close-on-exec.
func Open(dir int, path string, how OpenHow) (int, error) {
	how.Flags |= syscall.O_CLOEXEC
	name := terminate(path, make([]byte, 0, 160))
	return result(syscall.Syscall6(Openat2, uintptr(dir), uintptr(name), uintptr(unsafe.Pointer(&how)), unsafe.Sizeof(how), 0, Cookie))
}

// Close closes fd, unless it is negative. The kernel frees it even after an error.
func Close(fd int) {
	if fd >= 0 {
		_ = syscall.Close(fd)
	}
}

// Duplicate returns a second descriptor of the same open file.
func Duplicate(fd int) (int, error) {
	return Call(syscall.SYS_FCNTL, uintptr(fd), syscall.F_DUPFD_CLOEXEC, 0, 0, 0)
}

// Readlink returns the target of a link, using buf, which has room for any path.
func Readlink(dir int, path string, buf []byte) (string, error) {
	name := terminate(path, make([]byte, 0, 16))
	n, err := result(syscall.Syscall6(syscall.SYS_READLINKAT, uintptr(dir), uintptr(name), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), 0, 0))
	return string(buf[:max(n, 0)]), err
}

// Stat describes the file at path, and with O_NOFOLLOW in flags a link itself.
func Stat(dir int, path string, flags uint64) (st syscall.Stat_t, err error) {
	fd, err := Open(dir, path, OpenHow{Flags: OPath | flags})
	if err != nil {
		return st, err
	}
	defer Close(fd)
	return st, syscall.Fstat(fd, &st)
}

// NumberedNames returns the names in a directory that are numbers, as those of
// descriptors and threads are in /proc.
func NumberedNames(dir int, path string) (numbers []int, err error) {
	fd, err := Open(dir, path, OpenHow{Flags: syscall.O_RDONLY | syscall.O_DIRECTORY})
	if err != nil {
		return nil, err
	}
	defer Close(fd)
	buf := make([]byte, 16<<10)
	for {
		n, err := syscall.ReadDirent(fd, buf)
		if n <= 0 {
			return numbers, err
		}
		_, _, names := syscall.ParseDirent(buf[:n], -1, nil)
		for _, name := range names {
			if number, err := strconv.Atoi(name); err == nil {
				numbers = append(numbers, number)
			}
		}
	}
}

// A PollFD is an element of the argument of poll. A negative FD is ignored.
type PollFD struct {
	FD            int32
	Events, Ready int16
}

// Poll waits until one of fds is ready or, unless it is nil, until the timeout. It returns
// how many are ready.
func Poll(fds []PollFD, timeout *syscall.Timespec) (int, error) {
	for {
		ready, err := result(syscall.Syscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)), uintptr(unsafe.Pointer(timeout)), 0, 0, 0))
		if err != syscall.EINTR {
			return ready, err
		}
	}
}
