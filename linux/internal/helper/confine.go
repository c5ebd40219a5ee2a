//go:build linux && (amd64 || arm64)

package helper

import (
	"syscall"
	"unsafe"

	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

const stepCapabilities wire.Step = "drop capabilities"

// loadFilters is the first half of giving up, on this thread, all that commands must
// not have. From here on the thread must make any watched call with [sys.Call].
func (s *sandbox) loadFilters() error {
	if err := boundCapabilities(&s.Setup); err != nil {
		return fail(stepCapabilities, "", err)
	}
	if err := forbidNewPrivileges(); err != nil {
		return err
	}
	for _, filter := range s.CommandFilters {
		s.filters = append(s.filters, program(filter))
	}
	if s.Notifier != "" {
		// This fails under a filter that has a listener already.
		prog := program(s.Notifier)
		_, err := s.listener.add(result(syscall.RawSyscall(sysSeccomp, seccompSetModeFilter, uintptr(s.NotifierFlags), uintptr(unsafe.Pointer(&prog)))))
		if err == nil || s.Filter == "" {
			return fail(wire.StepListen, "", err)
		}
	}
	prog := program(s.Filter)
	return fail(stepFilter, "", check(loadFilter(&prog)))
}

// enterLandlock is the second half. An exec drops the capabilities that only the helper has.
func (s *sandbox) enterLandlock() (err error) {
	if s.reads, err = newRuleset(&s.Landlock.Reads); err != nil {
		return err
	}
	shared, err := newRuleset(&s.Landlock.Shared)
	if err != nil {
		return err
	}
	defer sys.Close(shared)
	return confineThread(shared, s.CommandCaps|s.HelperCaps|s.Broker.Caps)
}

// forbidNewPrivileges is what Landlock and seccomp require of an unprivileged thread.
func forbidNewPrivileges() error { return fail("set no_new_privs", "", prctl(prSetNoNewPrivs, 1, 0)) }

// confineThread puts this thread under a Landlock ruleset, unless that is -1, and
// leaves it only caps.
func confineThread(ruleset int, caps uint64) error {
	if ruleset >= 0 {
		if errno := raw(sysLandlockRestrictSelf, uintptr(ruleset), 0, 0); errno != 0 {
			return fail(wire.StepLandlock, "", errno)
		}
	}
	// This also empties the inheritable and ambient sets.
	return fail(stepCapabilities, "", sys.SetCapabilities(caps, caps))
}

// boundCapabilities limits what an exec gives user 0. It gives any other nothing.
func boundCapabilities(s *wire.Setup) error {
	for c := range uintptr(64) {
		if s.CommandCaps&(1<<c) != 0 {
			continue
		}
		// With no namespace the set may be beyond us. Then no_new_privs holds an
		// exec to what we have, which must be no more than commands may.
		err := prctl(syscall.PR_CAPBSET_DROP, c, 0)
		if err == syscall.EINVAL && c > 0 || err == syscall.EPERM && s.Mark != 0 && s.HelperCaps == 0 {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

func program(filter string) syscall.SockFprog {
	code := []byte(filter)
	return syscall.SockFprog{
		Len:    uint16(len(code) / syscall.SizeofSockFilter),
		Filter: (*syscall.SockFilter)(unsafe.Pointer(&code[0])),
	}
}
