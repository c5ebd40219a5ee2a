//go:build linux && (amd64 || arm64)

package helper

import (
	"syscall"
	"unsafe"

	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// prepareProcess makes the helper a safe thing to fork commands from.
func (s *sandbox) prepareProcess() error {
	if err := shieldSignals(); err != nil {
		return fail("ignore signals", "", err)
	}
	// A descriptor that the caller leaked could lead out of the sandbox.
	if _, _, errno := syscall.RawSyscall(sysCloseRange, 0, lastFD, closeRangeCloexec); errno != 0 {
		return fail("close_range", "", errno)
	}
	if err := s.raiseFileLimit(); err != nil {
		return fail("raise the limit on open files", "", err)
	}
	syscall.Umask(0)

	if s.UIDMap != "" {
		for _, file := range [][2]string{{"setgroups", "deny"}, {"gid_map", s.GIDMap}, {"uid_map", s.UIDMap}} {
			if err := writeFile(sys.AtFDCWD, "/proc/self/"+file[0], 0, 0, file[1]); err != nil {
				return fail(wire.StepMapIDs, "", err)
			}
		}
	}
	// Until its exec a command shares our memory, in plain sight of the others.
	// This comes after the maps, whose files it takes away.
	return fail("become undumpable", "", prctl(syscall.PR_SET_DUMPABLE, 0, 0))
}

// raiseFileLimit notes the limit on open files that commands inherit, and then lifts the
// helper's own: the broker holds descriptors for all of them.
func (s *sandbox) raiseFileLimit() error {
	restoreFileLimit()
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &s.openFiles); err != nil {
		return err
	}
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: s.openFiles.Max, Max: s.openFiles.Max})
}

// restoreFileLimit puts back the limit on open files that Go raised at start-up,
// which children should inherit. Its only way is an exec, which here fails.
func restoreFileLimit() { _ = syscall.Exec("", nil, nil) }

// shieldSignals lets the helper outlive what is sent to the caller's process
// group, and keeps Go's handlers from running in a child of this thread.
// Init inherits the ignored SIGCHLD, and so reaps orphans without waking.
func shieldSignals() error {
	for sig := syscall.Signal(1); sig <= lastSignal; sig++ {
		switch sig {
		case syscall.SIGKILL, syscall.SIGSTOP:
		case syscall.SIGURG, syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGFPE, 32, 33: // the runtime's
		default:
			if errno := setDisposition(sig, true); errno != 0 {
				return errno
			}
		}
	}
	return check(setSignalMask(^uint64(0)))
}

func writeFile(dir int, path string, flags int, mode uint32, content string) error {
	fd, err := syscall.Openat(dir, path, flags|syscall.O_WRONLY|syscall.O_CLOEXEC, mode)
	if err != nil {
		return err
	}
	defer sys.Close(fd)
	if content != "" {
		_, err = syscall.Write(fd, []byte(content))
	}
	return err
}

func raiseLoopback() error {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer sys.Close(fd)
	request := struct {
		name  [syscall.IFNAMSIZ]byte
		flags uint16
		_     [22]byte
	}{name: [syscall.IFNAMSIZ]byte{'l', 'o'}, flags: syscall.IFF_UP}
	_, _, errno := syscall.Syscall(syscall.SYS_IOCTL, uintptr(fd), syscall.SIOCSIFFLAGS, uintptr(unsafe.Pointer(&request)))
	return check(errno)
}
