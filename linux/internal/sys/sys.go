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
	result, _, errno := syscall.Syscall6(number, a, b, c, d, e, Cookie)
	if errno != 0 {
		return -1, errno
	}
	return int(result), nil
}

// CString returns s, which has no NUL, as the kernel takes a string.
func CString(s string) unsafe.Pointer {
	terminated := make([]byte, len(s)+1)
	copy(terminated, s)
	return unsafe.Pointer(&terminated[0])
}

// OpenHow is the argument of openat2.
type OpenHow struct{ Flags, Mode, Resolve uint64 }

// Open is openat2. The descriptor is always close-on-exec.
func Open(dir int, path string, how OpenHow) (int, error) {
	how.Flags |= syscall.O_CLOEXEC
	return Call(Openat2, uintptr(dir), uintptr(CString(path)), uintptr(unsafe.Pointer(&how)), unsafe.Sizeof(how), 0)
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
	n, err := Call(syscall.SYS_READLINKAT, uintptr(dir), uintptr(CString(path)), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), 0)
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

// Poll waits until one of fds is ready or, unless it is nil, until the timeout.
func Poll(fds []PollFD, timeout *syscall.Timespec) error {
	for {
		_, _, errno := syscall.Syscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)), uintptr(unsafe.Pointer(timeout)), 0, 0, 0)
		if errno == 0 {
			return nil
		}
		if errno != syscall.EINTR {
			return errno
		}
	}
}
