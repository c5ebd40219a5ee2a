//go:build linux && (amd64 || arm64)

package helper

import (
	"syscall"
	"unsafe"

	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// A command is a Spawn in the form that the kernel takes. Its methods run
// between fork and exec, under the rules of a [task].
type command struct {
	*wire.Spawn
	path, dir                *byte
	args, env                **byte
	files                    []int  // -1 to leave closed
	rulesets                 [2]int // -1 for none
	terminal, cgroup         int
	locks                    syscall.Rlimit // the tag and the mark
	fileSize, cpu, openFiles syscall.Rlimit
	filters                  []syscall.SockFprog
	// cookie gets its calls past the broker of files, which may not inspect the helper's memory.
	// It is 0 with no broker: only that ensures the Landlock domain which hides its registers.
	cookie uintptr

	// Where the command failed, and why.
	step  int
	errno syscall.Errno
}

// Numbers stand for the steps, since the command cannot store a string.
const (
	inLandlock = iota
	inCgroup
	inAttributes
	inChdir
	inInherit
	inFilter
	inExec
)

var commandSteps = [...]wire.Step{
	inLandlock:   wire.StepLandlock,
	inCgroup:     wire.StepCgroup,
	inAttributes: wire.StepAttribute,
	inChdir:      wire.StepChdir,
	inInherit:    "pass on descriptors, limits and signals",
	inFilter:     stepFilter,
	inExec:       wire.StepExec,
}

// starting is the input of runCommand, which runs on commandStack.
var (
	starting     *command
	commandStack stack
)

//go:nosplit
//go:norace
func runCommand() {
	announce()
	starting.errno = starting.run()
}

// run returns only on failure.
//
//go:nosplit
//go:norace
func (c *command) run() syscall.Errno {
	c.step = inInherit // first, so that it is known for the sandbox's
	if c.locks.Cur != 0 {
		if errno := errnoOf(trap(syscall.SYS_SETRLIMIT, rlimitLocks, uintptr(unsafe.Pointer(&c.locks)), 0, sys.Cookie)); errno != 0 {
			return errno
		}
	}
	c.step = inCgroup
	if self := byte('0'); c.Cgroup {
		if errno := raw(syscall.SYS_WRITE, uintptr(c.cgroup), uintptr(unsafe.Pointer(&self)), 1); errno != 0 {
			return errno
		}
	}
	c.step = inLandlock
	for i := range c.rulesets {
		if c.rulesets[i] < 0 {
			continue
		}
		if errno := raw(sysLandlockRestrictSelf, uintptr(c.rulesets[i]), 0, 0); errno != 0 {
			return errno
		}
	}
	c.step = inAttributes
	if errno := c.joinGroup(); errno != 0 {
		return errno
	}
	if errno := c.becomeUser(); errno != 0 {
		return errno
	}
	c.step = inChdir // as that user
	if errno := raw(syscall.SYS_CHDIR, uintptr(unsafe.Pointer(c.dir)), 0, 0); errno != 0 {
		return errno
	}
	c.step = inInherit
	if errno := c.placeFiles(); errno != 0 {
		return errno
	}
	c.step = inAttributes
	if errno := c.tie(); errno != 0 {
		return errno
	}
	c.step = inInherit
	if errno := c.inherit(); errno != 0 {
		return errno
	}
	c.step = inFilter // last, so that the caller's own rules need allow only exec
	for i := range c.filters {
		if errno := loadFilter(&c.filters[i]); errno != 0 {
			return errno
		}
	}
	c.step = inExec
	return errnoOf(trapWithCookie(syscall.SYS_EXECVE, uintptr(unsafe.Pointer(c.path)), uintptr(unsafe.Pointer(c.args)), uintptr(unsafe.Pointer(c.env)), c.cookie))
}

//go:nosplit
//go:norace
func (c *command) joinGroup() (errno syscall.Errno) {
	if c.Setsid {
		errno = raw(syscall.SYS_SETSID, 0, 0, 0)
	}
	if errno == 0 && (c.Setpgid || c.Foreground) {
		errno = raw(syscall.SYS_SETPGID, 0, 0, 0)
	}
	if errno == 0 && c.Foreground { // SIGTTOU is still blocked
		group := int32(trap(syscall.SYS_GETPID, 0, 0, 0, 0))
		errno = raw(syscall.SYS_IOCTL, uintptr(c.terminal), syscall.TIOCSPGRP, uintptr(unsafe.Pointer(&group)))
	}
	return errno
}

//go:nosplit
//go:norace
func (c *command) becomeUser() (errno syscall.Errno) {
	if !c.SetIDs {
		return 0
	}
	if c.SetGroups {
		errno = raw(syscall.SYS_SETGROUPS, uintptr(len(c.Groups)), uintptr(unsafe.Pointer(unsafe.SliceData(c.Groups))), 0)
	}
	if errno == 0 {
		errno = raw(syscall.SYS_SETGID, uintptr(c.GID), 0, 0)
	}
	if errno == 0 {
		errno = raw(syscall.SYS_SETUID, uintptr(c.UID), 0, 0)
	}
	if errno == syscall.EINVAL {
		errno = syscall.EPERM // the id is not mapped because the caller may not take it
	}
	// A change of ids resets this, for the memory that the helper shares.
	if undumpable := raw(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0); errno == 0 {
		errno = undumpable
	}
	return errno
}

// placeFiles relies on all other descriptors being close-on-exec.
//
//go:nosplit
//go:norace
func (c *command) placeFiles() (errno syscall.Errno) {
	for i, fd := range c.files {
		if errno == 0 && fd >= 0 {
			errno = raw(syscall.SYS_DUP3, uintptr(fd), uintptr(i), 0)
		}
	}
	return errno
}

// tie binds the command to its terminal and its parent.
//
//go:nosplit
//go:norace
func (c *command) tie() (errno syscall.Errno) {
	if c.Noctty {
		errno = raw(syscall.SYS_IOCTL, 0, syscall.TIOCNOTTY, 0)
	}
	if errno == 0 && c.Setctty {
		errno = raw(syscall.SYS_IOCTL, uintptr(c.Ctty), syscall.TIOCSCTTY, 0)
	}
	if errno == 0 && c.Pdeathsig != 0 {
		errno = raw(syscall.SYS_PRCTL, syscall.PR_SET_PDEATHSIG, uintptr(c.Pdeathsig), 0)
	}
	return errno
}

// inherit takes on what a child of the caller's would have had.
//
//go:nosplit
//go:norace
func (c *command) inherit() (errno syscall.Errno) {
	errno = errnoOf(trapWithCookie(syscall.SYS_UMASK, uintptr(c.Umask), 0, 0, c.cookie))
	if errno == 0 {
		errno = raw(syscall.SYS_SETRLIMIT, syscall.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&c.openFiles)), 0)
	}
	if errno == 0 && c.NoCoreDumps {
		var none syscall.Rlimit
		errno = raw(syscall.SYS_SETRLIMIT, syscall.RLIMIT_CORE, uintptr(unsafe.Pointer(&none)), 0)
	}
	if errno == 0 && c.FileSize != 0 {
		errno = raw(syscall.SYS_SETRLIMIT, syscall.RLIMIT_FSIZE, uintptr(unsafe.Pointer(&c.fileSize)), 0)
	}
	if errno == 0 && c.CPUSeconds != 0 {
		errno = raw(syscall.SYS_SETRLIMIT, syscall.RLIMIT_CPU, uintptr(unsafe.Pointer(&c.cpu)), 0)
	}
	for sig := syscall.Signal(1); errno == 0 && sig <= lastSignal; sig++ {
		if sig != syscall.SIGKILL && sig != syscall.SIGSTOP {
			errno = setDisposition(sig, c.Ignored>>uint(sig-1)&1 != 0)
		}
	}
	if errno == 0 {
		errno = setSignalMask(c.Blocked)
	}
	return errno
}
