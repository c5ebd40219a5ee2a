//go:build linux && (amd64 || arm64)

package supervisor

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/denial"
	"github.com/sandexec/sandexec/linux/internal/notify"
	"github.com/sandexec/sandexec/profile"
)

// A witness judges calls, one at a time.
type witness struct {
	*Config
	*inspector
	own ownSockets

	hiddenLink string // that of the name which is being resolved: see [file]
	shortage   error  // set if a name could not be resolved for want of descriptors or memory
}

// A finding is a denial that has yet to be described, which most never are.
type finding struct {
	op       denial.Op
	target   string
	describe func() denial.Denial
}

// judgeRefused is for a call that the filter refuses, whatever its target.
func (w *witness) judgeRefused(n *notify.Call) []finding {
	switch family := uint32(n.Args[0]); {
	case n.Number == unix.SYS_SOCKET && (family == unix.AF_INET || family == unix.AF_INET6):
		return w.offline(denial.Connect, "the network")
	case n.Number == unix.SYS_BIND || n.Number == unix.SYS_LISTEN:
		return w.offline(denial.Bind, "the network")
	}
	name := cmp.Or(forbidden[n.Number], forbiddenLegacy[n.Number])
	return []finding{{denial.Syscall, name, func() denial.Denial { return denial.Denial{Rule: "the system call filter"} }}}
}

// judgeAddress is for a call that may name the address of a socket.
func (w *witness) judgeAddress(n *notify.Call) ([]finding, error) {
	if err := w.turnTo(thread(n.Thread)); err != nil {
		return nil, err
	}
	switch a := &n.Args; n.Number {
	case unix.SYS_CONNECT:
		return w.judgeSocket(denial.Connect, int32(a[0]), a[1], uint32(a[2]))
	case unix.SYS_SENDTO:
		return w.judgeSocket(denial.Connect, int32(a[0]), a[4], uint32(a[5]))
	case unix.SYS_BIND:
		return w.judgeSocket(denial.Bind, int32(a[0]), a[1], uint32(a[2]))
	}
	return nil, nil
}

// refused returns a finding, if the profile refuses op on path, which is real.
func (w *witness) refused(op profile.Op, path string) []finding {
	if w.Profile.AllowsReal(op, path) {
		return nil
	}
	return w.found(op, path)
}

func (w *witness) found(op profile.Op, target string) []finding {
	f := finding{op: denial.Op(op), target: target, describe: func() denial.Denial {
		d, _ := denial.Of(w.Profile, op, target)
		return d
	}}
	if op == profile.OpRemove {
		f.op = denial.Write
	}
	return []finding{f}
}
