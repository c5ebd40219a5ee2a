//go:build linux && (amd64 || arm64)

package helper

import (
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/broker"
	"github.com/sandexec/sandexec/linux/internal/notify"
	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

const stepBroker wire.Step = "start the broker"

// brokers is what the helper holds for package broker.
type brokers struct {
	threads broker.Threads
	// The host's /proc, and its self/fd. The sandbox's own /proc does not show the helper.
	proc, ownFiles int
	files          *broker.Files   // nil if file calls are not brokered
	jobs           chan socketJobs // hands the thread of the socket broker its work
}

type socketJobs struct {
	listener notify.Listener
	socket   int
}

// newBrokers must come before the mounts.
func newBrokers(s *wire.Setup) (_ *brokers, err error) {
	b := &brokers{threads: broker.Threads{Setup: s}, jobs: make(chan socketJobs, 1)}
	if b.proc, err = syscall.Open("/proc", sys.OPath|syscall.O_CLOEXEC, 0); err == nil {
		b.ownFiles, err = syscall.Openat(b.proc, "self/fd", sys.OPath|syscall.O_CLOEXEC, 0)
	}
	return b, fail(stepBroker, "", err)
}

// prepare must come after the mounts. If sockets are brokered, it confines the calling
// thread, which must go on to serveSockets.
func (b *brokers) prepare() error {
	s := b.threads.Setup
	// From there a descriptor's number is a path to its very file.
	if err := syscall.Fchdir(b.ownFiles); err != nil {
		return fail(stepBroker, "", err)
	}
	ruleset, err := newRuleset(&s.Broker.Layer)
	if err != nil {
		return err
	}
	b.threads.Confine = func() error {
		if err := forbidNewPrivileges(); err != nil {
			return err
		}
		return confineThread(ruleset, s.CommandCaps|s.HelperCaps)
	}
	if !s.Broker.Sockets {
		return nil
	}
	if s.Broker.OwnNetwork {
		if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
			return fail(wire.StepUnshare, "for the broker", err)
		}
	}
	return b.threads.Confine()
}

func (b *brokers) serveSockets() {
	jobs := <-b.jobs
	defer sys.Close(int(jobs.listener))
	defer sys.Close(jobs.socket)
	broker.ServeSockets(&b.threads, jobs.listener, &wire.Conn{FD: jobs.socket}, b.proc)
}

// start adds the supervisor's ends of the brokers' sockets to theirs, which has the listener.
func (b *brokers) start(theirs *descriptors) error {
	s := b.threads.Setup
	if s.Broker.Files {
		listener, referrals, err := connectTo(theirs, syscall.SOCK_SEQPACKET)
		if err != nil {
			return err
		}
		if b.files, err = broker.NewFiles(&b.threads, listener, referrals, b.proc); err != nil {
			return err
		}
	}
	if s.Broker.Sockets {
		listener, jobs, err := connectTo(theirs, syscall.SOCK_STREAM)
		if err != nil {
			return err
		}
		b.jobs <- socketJobs{listener, jobs}
	}
	return nil
}

// connectTo adds one end of a new socket pair to theirs. It returns the other, and a copy
// of the listener.
func connectTo(theirs *descriptors, kind int) (_ notify.Listener, socket int, err error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, kind|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, -1, err
	}
	*theirs = append(*theirs, pair[1])
	listener, err := sys.Duplicate((*theirs)[0])
	return notify.Listener(listener), pair[0], err
}

// serveFilesUntil serves file calls until fd can be read. If there are none to serve it
// returns at once, and the read does the waiting.
func (s *sandbox) serveFilesUntil(fd int) error {
	if !s.Broker.Files {
		return nil
	}
	return s.brokers.files.ServeUntil(fd)
}
