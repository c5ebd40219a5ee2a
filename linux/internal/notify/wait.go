//go:build linux && (amd64 || arm64)

package notify

import (
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/sys"
)

const (
	// spinPolls is how often a spinning waiter looks for a call before it sleeps. That
	// takes about a tenth of a millisecond.
	spinPolls = 150
	// A spin that finds a call earns a point, up to maxCredit, and one that does not loses missCost.
	maxCredit, missCost = 32, 4
	// With no credit left, a waiter sleeps for so many calls before it tries again.
	restCalls = 256
)

// A waiter waits for a listener's next call, in whichever of two ways is quicker just now.
//
// Usually it sleeps, and has the kernel run it and the calling thread in turn on one
// processor. But while calls come in a burst and a second processor is idle, it is a tenth
// quicker to stay on that one and poll. If none is idle, the polling holds up the very
// thread that it waits for and finds no call, so the waiter goes back to sleeping.
type waiter struct {
	listener Listener
	maySpin  bool
	credit   int // it spins while this is positive
	slept    int // calls since it last spun
}

// wait returns once one of fds is ready.
func (w *waiter) wait(fds []sys.PollFD) error {
	if w.credit <= 0 {
		if w.slept++; w.maySpin && w.slept == restCalls {
			w.credit, w.slept = 2*missCost, 0
			w.shareProcessor(false)
		}
		_, err := sys.Poll(fds, nil)
		return err
	}
	for range spinPolls {
		if ready, err := sys.Poll(fds, new(syscall.Timespec)); ready > 0 || err != nil {
			w.credit = min(w.credit+1, maxCredit)
			return err
		}
	}
	if w.credit -= missCost; w.credit <= 0 {
		w.shareProcessor(true)
	}
	_, err := sys.Poll(fds, nil)
	return err
}

// shareProcessor saves a sleeping waiter a third of a round trip. Kernels before 6.6 refuse.
func (w *waiter) shareProcessor(share bool) {
	var flags uintptr
	if share {
		flags = flagSyncWakeUp
	}
	_, _, _ = syscall.Syscall(syscall.SYS_IOCTL, uintptr(w.listener), ioctlSetFlags, flags)
}
