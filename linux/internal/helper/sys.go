//go:build linux && (amd64 || arm64)

package helper

import (
	"syscall"
	"unsafe"

	"github.com/sandexec/sandexec/linux/internal/sys"
)

// What package syscall lacks. A test compares these with golang.org/x/sys/unix.
const (
	sysOpenTree              = 428
	sysMoveMount             = 429
	sysFsopen                = 430
	sysFsconfig              = 431
	sysFsmount               = 432
	sysCloseRange            = 436
	sysMountSetattr          = 442
	sysLandlockCreateRuleset = 444
	sysLandlockAddRule       = 445
	sysLandlockRestrictSelf  = 446

	atNoAutomount = 0x800
	atRecursive   = 0x8000

	closeRangeCloexec = 0x4
	openTreeClone     = 0x1
	moveMountEmpty    = 0x4 | 0x40 // MOVE_MOUNT_F_EMPTY_PATH and MOVE_MOUNT_T_EMPTY_PATH
	fsCloexec         = 0x1        // FSOPEN_CLOEXEC and FSMOUNT_CLOEXEC
	fsconfigSetString = 1
	fsconfigCreate    = 6
	mountReadOnly     = 0x1
	mountNoSuid       = 0x2
	mountNoDev        = 0x4

	statxIno                = 0x100
	statxMountID            = 0x1000
	prSetNoNewPrivs         = 38
	seccompModeFilter       = 2
	seccompSetModeFilter    = 1
	rlimitLocks             = 10
	landlockRulePathBeneath = 1
	prCapAmbient            = 47
	prCapAmbientRaise       = 2
	sigSetMask              = 2

	lastSignal = 64
	lastFD     = 1<<32 - 1
)

func check(errno syscall.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}

func result(fd, _ uintptr, errno syscall.Errno) (int, error) { return int(fd), check(errno) }

// cstring takes a string with no NUL.
func cstring(s string) *byte { return (*byte)(sys.CString(s)) }

func prctl(option, a, b uintptr) error {
	_, _, errno := syscall.RawSyscall6(syscall.SYS_PRCTL, option, a, b, 0, 0, 0)
	return check(errno)
}

// locate opens path for use as a mount's source or target. The plan's paths are
// free of links, so a link on the way was put there since, and is refused.
// With O_NOFOLLOW in flags, the last name may be one.
func locate(dir int, path string, flags uint64) (int, error) {
	return sys.Open(dir, path, sys.OpenHow{Flags: flags | sys.OPath, Resolve: sys.ResolveNoSymlinks})
}

// cloneTree returns a detached copy of the mounts at and under path.
func cloneTree(dir int, path string) (int, error) {
	fd, err := locate(dir, path, 0)
	if err != nil {
		return -1, err
	}
	defer sys.Close(fd)
	return result(syscall.Syscall(sysOpenTree, uintptr(fd), uintptr(unsafe.Pointer(cstring(""))),
		openTreeClone|syscall.O_CLOEXEC|sys.AtEmptyPath|atRecursive))
}

// restrictTree sets attributes on a mount and all that are under it.
func restrictTree(tree int, attributes uint64) error {
	attr := struct{ set, clear, propagation, userns uint64 }{set: attributes}
	_, _, errno := syscall.Syscall6(sysMountSetattr, uintptr(tree), uintptr(unsafe.Pointer(cstring(""))),
		sys.AtEmptyPath|atRecursive, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	return check(errno)
}

// attachTree mounts a detached tree at path.
func attachTree(tree, dir int, path string, flags uint64) error {
	target, err := locate(dir, path, flags)
	if err != nil {
		return err
	}
	defer sys.Close(target)
	empty := cstring("")
	_, _, errno := syscall.Syscall6(sysMoveMount, uintptr(tree), uintptr(unsafe.Pointer(empty)),
		uintptr(target), uintptr(unsafe.Pointer(empty)), moveMountEmpty, 0)
	return check(errno)
}

// newFilesystem returns a detached mount of a new file system with one option.
func newFilesystem(kind, key, value string) (int, error) {
	fd, err := result(syscall.Syscall(sysFsopen, uintptr(unsafe.Pointer(cstring(kind))), fsCloexec, 0))
	if err != nil {
		return -1, err
	}
	defer sys.Close(fd)
	if _, _, errno := syscall.Syscall6(sysFsconfig, uintptr(fd), fsconfigSetString,
		uintptr(unsafe.Pointer(cstring(key))), uintptr(unsafe.Pointer(cstring(value))), 0, 0); errno != 0 {
		return -1, errno
	}
	if _, _, errno := syscall.Syscall6(sysFsconfig, uintptr(fd), fsconfigCreate, 0, 0, 0, 0); errno != 0 {
		return -1, errno
	}
	return result(syscall.Syscall(sysFsmount, uintptr(fd), fsCloexec, 0))
}

func symlinkat(target string, dir int, path string) error {
	_, _, errno := syscall.Syscall(syscall.SYS_SYMLINKAT,
		uintptr(unsafe.Pointer(cstring(target))), uintptr(dir), uintptr(unsafe.Pointer(cstring(path))))
	return check(errno)
}
