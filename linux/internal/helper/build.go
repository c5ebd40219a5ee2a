//go:build linux && (amd64 || arm64)

package helper

import (
	"runtime"
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/wire"
)

// build makes the sandbox, and returns the pid of its init, if it has one.
//
// Two threads share the work. This one takes on all that commands inherit from a
// thread: the network, the pid namespace and the confinement. The other builds
// the tree, which belongs to the process, and may then become the broker of sockets.
func (s *sandbox) build(scratch []int) (pid int, err error) {
	if err := s.prepareProcess(); err != nil {
		return 0, err
	}
	if s.Broker.Wanted() {
		if s.brokers, err = newBrokers(&s.Setup); err != nil {
			return 0, err
		}
	}
	if s.Mark == 0 {
		if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
			return 0, fail(wire.StepIsolate, "", err)
		}
	}

	b := builder{staged: make(chan struct{}), procMounted: make(chan struct{})}
	var furnishErr error
	furnished := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		furnishErr = s.furnish(&b, scratch)
		if close(furnished); furnishErr == nil && s.Broker.Sockets {
			s.brokers.serveSockets()
		}
	}()

	if s.Mark == 0 {
		if err := s.enterNetwork(); err != nil {
			return 0, err
		}
		select {
		case <-b.staged:
		case <-furnished:
			return 0, furnishErr
		}
		if pid, err = startInit(); err != nil {
			return pid, err
		}
		close(b.procMounted)
	}
	if err := s.loadFilters(); err != nil {
		return pid, err
	}
	if <-furnished; furnishErr != nil {
		return pid, furnishErr
	}
	if err := s.enterLandlock(); err != nil { // the paths of its grants are in the tree
		return pid, err
	}
	if s.brokers != nil {
		if err := s.brokers.start(&s.listener); err != nil {
			return pid, fail(stepBroker, "", err)
		}
	}
	if s.OneShot {
		return pid, nil
	}
	return pid, s.watch()
}

// furnish is the second thread's part.
func (s *sandbox) furnish(b *builder, scratch []int) error {
	if s.Mark == 0 {
		if err := b.build(&s.Tree, scratch); err != nil {
			return err
		}
	}
	if err := s.openNull(); err != nil || s.brokers == nil {
		return fail(stepFiles, "", err)
	}
	return s.brokers.prepare()
}

func (s *sandbox) enterNetwork() error {
	if s.NewNetwork {
		if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
			return fail(wire.StepUnshare, "for the network", err)
		}
	}
	if s.Loopback {
		if err := raiseLoopback(); err != nil {
			return fail(wire.StepLoopback, "", err)
		}
	}
	for _, family := range s.Sockets {
		if _, err := s.sockets.add(syscall.Socket(int(family), syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)); err != nil {
			return fail("make a socket for the proxy", "", err)
		}
	}
	return nil
}
