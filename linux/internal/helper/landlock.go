//go:build linux && (amd64 || arm64)

package helper

import (
	"syscall"
	"unsafe"

	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// newRuleset returns -1 for a layer that handles nothing.
func newRuleset(l *wire.Layer) (int, error) {
	if l.Handled == 0 {
		return -1, nil
	}
	attr := struct{ files, network, scoped uint64 }{files: l.Handled, scoped: l.Scoped}
	ruleset, err := result(syscall.RawSyscall6(sysLandlockCreateRuleset, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0, sys.Cookie, 0, 0))
	if err != nil {
		return -1, fail(wire.StepLandlock, "", err)
	}
	for _, g := range l.Grants {
		if err := grantPath(ruleset, g); err != nil {
			sys.Close(ruleset)
			return -1, fail(wire.StepLandlock, g.Path, err)
		}
	}
	return ruleset, nil
}

func grantPath(ruleset int, g wire.Grant) error {
	fd, err := locate(sys.AtFDCWD, g.Path, 0)
	if g.Optional && (err == syscall.ENOENT || err == syscall.ENOTDIR || err == syscall.ELOOP || err == syscall.EACCES) {
		return nil
	} else if err != nil {
		return err
	}
	defer sys.Close(fd)
	var st syscall.Stat_t
	if g.Socket && (syscall.Fstat(fd, &st) != nil || st.Mode&syscall.S_IFMT != syscall.S_IFSOCK) {
		return syscall.ENOTSOCK
	}
	return grant(ruleset, fd, g.Access)
}

// grantOutputs lets a command reopen, as /dev/stdout does, what it is given to write.
func grantOutputs(ruleset int, files []int, access uint64) error {
	for _, fd := range files {
		if fd < 0 {
			continue
		}
		flags, err := result(syscall.RawSyscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_GETFL, 0))
		if err == nil && flags&syscall.O_ACCMODE != syscall.O_RDONLY {
			err = grant(ruleset, fd, access)
		}
		if err != nil && err != syscall.EBADFD { // Landlock does not govern pipes and sockets
			return err
		}
	}
	return nil
}

func grant(ruleset, fd int, access uint64) error {
	attr := struct {
		access uint64
		fd     int32
	}{access, int32(fd)}
	_, _, errno := syscall.RawSyscall6(sysLandlockAddRule, uintptr(ruleset), landlockRulePathBeneath, uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	return check(errno)
}
