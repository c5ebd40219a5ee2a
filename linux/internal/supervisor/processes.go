//go:build linux && (amd64 || arm64)

package supervisor

import (
	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/linux/internal/notify"
)

// A target is a process or thread if positive, and otherwise a group, as for kill.
type target int32

const everyone target = -1

// targetOf returns whom n is aimed at, if it is a call on other processes.
func targetOf(n *notify.Call) (_ target, ok bool) {
	switch a := &n.Args; n.Number {
	case unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO, unix.SYS_PRLIMIT64,
		unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETATTR, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER:
		return target(a[0]), true
	case unix.SYS_FCNTL:
		return target(a[2]), true
	case unix.SYS_SETPRIORITY, unix.SYS_IOPRIO_SET:
		process := uint32(unix.PRIO_PROCESS)
		if n.Number == unix.SYS_IOPRIO_SET {
			process++
		}
		if uint32(a[0]) != process {
			return everyone, true
		}
		return target(a[1]), true
	}
	return 0, false
}

// vet lets a withheld call go on if it is aimed at the sandbox's own. The target
// is in a register, so the command cannot change it meanwhile.
func (c *Config) vet(t target, withheld unix.Errno) unix.Errno {
	switch {
	case t == everyone:
		return withheld
	case t == 0, t > 0 && c.Mark.Has(int(t)), t < 0 && c.Mark.HasGroup(-int(t)): // another filter refuses kill 0
		return 0
	case unix.Kill(int(t), 0) == unix.ESRCH: //nolint:errorlint // It is a bare errno.
		return unix.ESRCH
	}
	return withheld
}
