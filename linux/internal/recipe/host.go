package recipe

import (
	"github.com/sandexec/sandexec/linux/internal/layout"
	"github.com/sandexec/sandexec/linux/internal/sieve"
)

// Capabilities, as bits of a set.
const (
	CapChown       = 1 << 0
	CapDACOverride = 1 << 1
	CapFowner      = 1 << 3
	CapSetgid      = 1 << 6
	CapSetuid      = 1 << 7
	CapSetpcap     = 1 << 8
	CapNetAdmin    = 1 << 12
	CapSysPtrace   = 1 << 19
	CapSysAdmin    = 1 << 21
)

// A Host is what matters about the kernel and the caller.
type Host struct {
	Landlock int  // the ABI, or 0
	Root     bool // the effective user is 0
	// Caps are root's effective capabilities.
	Caps uint64
	// SpareGID is a group that root can leave out of the sandbox, or 0.
	SpareGID uint32
	// Copies are the files that programs refuse if they seem to be nobody's.
	Copies []layout.Copy

	Means Means
	// KillableWait says that once a call has been received, only a fatal signal ends its
	// wait (Linux 5.19). Restarts says that until then a signal restarts it (Linux 7.4).
	KillableWait, Restarts bool
	// Ungrantable is a writable path on 9P, where Landlock's grants do not stick.
	Ungrantable string
	// Covered reports whether an outer sandbox's read-only mounts already hold
	// all that the profile does not make writable.
	Covered func() bool
	List    sieve.Lister
}

// Means is a set of things that a broker takes.
type Means uint8

// The means.
const (
	// Supervision is a seccomp listener, and leave to read a command's memory.
	Supervision Means = 1 << iota
	// Borrowing is leave to copy a command's descriptors.
	Borrowing
	AllMeans = Supervision | Borrowing
)

// MapsAll reports whether the sandbox gets all the caller's users and groups,
// rather than only its own.
func (h Host) MapsAll() bool { return h.Root && h.has(CapSetuid|CapSetgid) }

// ShutsMasks reports whether the caller can make masks that hold against
// CAP_DAC_OVERRIDE: files of a group that the sandbox does not have.
func (h Host) ShutsMasks() bool { return h.MapsAll() && h.has(CapSysAdmin) && h.SpareGID != 0 }

func (h Host) has(caps uint64) bool { return h.Caps&caps == caps }
