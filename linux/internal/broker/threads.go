//go:build linux && (amd64 || arm64)

package broker

import (
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// maxWaiting bounds the calls that wait for another process, each of which takes a thread.
const maxWaiting = 512

// Threads makes the threads that act for commands, and gives them a command's identity.
type Threads struct {
	Setup *wire.Setup
	// Confine puts the calling thread under the broker's Landlock layer, and leaves it
	// only the capabilities of the helper's and the commands' together.
	Confine func() error

	waiting atomic.Int32
}

// goWaiting calls f on a new, confined thread with the identity id. The thread ends
// with f. If it could not be prepared, f gets the error and must only report that.
func (t *Threads) goWaiting(id wire.Identity, f func(error)) {
	if t.waiting.Add(1) > maxWaiting {
		t.waiting.Add(-1)
		f(syscall.EAGAIN)
		return
	}
	go func() {
		defer t.waiting.Add(-1)
		runtime.LockOSThread()
		err := t.Confine()
		if err == nil {
			thread := credentials{setup: t.Setup}
			err = thread.become(id)
		}
		f(err)
	}()
}

// credentials are those of one thread, which alone may use them.
type credentials struct {
	setup *wire.Setup
	extra uint64         // capabilities that the thread keeps, whoever it acts for
	now   *wire.Identity // nil if unknown
}

// become gives the thread a command's ids and capabilities. Unless the caller is
// root, it has them already.
func (c *credentials) become(id wire.Identity) error {
	id.Caps &= c.setup.CommandCaps
	return c.set(id)
}

func (c *credentials) set(id wire.Identity) error {
	if !c.setup.Broker.Root {
		return nil
	}
	sameIDs := c.now != nil && c.now.UID == id.UID && c.now.GID == id.GID && slices.Equal(c.now.Groups, id.Groups)
	if sameIDs && c.now.Caps == id.Caps {
		return nil
	}
	c.now = nil
	if !sameIDs {
		if err := c.setIDs(id); err != nil {
			return err
		}
	}
	if err := sys.SetCapabilities(id.Caps|c.extra, c.permitted()); err != nil {
		return err
	}
	now := id
	c.now = &now
	return nil
}

func (c *credentials) permitted() uint64 { return c.setup.CommandCaps | c.setup.HelperCaps | c.extra }

// setIDs makes raw calls, since those of package syscall change every thread.
func (c *credentials) setIDs(id wire.Identity) error {
	const keep = ^uintptr(0)
	if err := sys.SetCapabilities(c.permitted(), c.permitted()); err != nil {
		return err
	}
	// This is refused only where commands cannot have other groups than the helper's either.
	_, err := sys.Call(syscall.SYS_SETGROUPS, uintptr(len(id.Groups)), uintptr(unsafe.Pointer(unsafe.SliceData(id.Groups))), 0, 0, 0)
	if err != nil && err != syscall.EPERM && err != syscall.EINVAL {
		return err
	}
	if _, err := sys.Call(syscall.SYS_SETRESGID, keep, uintptr(id.GID), keep, 0, 0); err != nil {
		return err
	}
	if _, err := sys.Call(syscall.SYS_SETRESUID, keep, uintptr(id.UID), keep, 0, 0); err != nil {
		return err
	}
	// A change of ids resets this, and commands must not be able to inspect the helper.
	_, err = sys.Call(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0, 0, 0)
	return err
}

// An opener is a confined thread that makes, for the serving thread, the opens that do
// not wait. The two wake each other through pipes, which is several times quicker
// than Go's scheduler is for locked threads.
type opener struct {
	asked, answered [2]int // the pipes
	requests        chan openRequest
	results         chan openResult
}

type openRequest struct {
	as   wire.Identity
	dir  int
	name string
	how  sys.OpenHow
}

type openResult struct {
	fd  int
	err error
}

func (t *Threads) startOpener() (*opener, error) {
	o := &opener{asked: [2]int{-1, -1}, answered: [2]int{-1, -1}, requests: make(chan openRequest, 1), results: make(chan openResult, 1)}
	err := syscall.Pipe2(o.asked[:], syscall.O_CLOEXEC)
	if err == nil {
		err = syscall.Pipe2(o.answered[:], syscall.O_CLOEXEC)
	}
	if err == nil {
		err = o.start(t)
	}
	if err != nil {
		for _, fd := range append(o.asked[:], o.answered[:]...) {
			sys.Close(fd)
		}
		return nil, err
	}
	return o, nil
}

func (o *opener) start(t *Threads) error {
	confined := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := t.Confine()
		confined <- err
		if err == nil {
			o.serve(credentials{setup: t.Setup})
		}
	}()
	return <-confined
}

// serve runs for as long as the helper does.
func (o *opener) serve(thread credentials) {
	for {
		sleepOn(o.asked)
		request := <-o.requests
		result := openResult{-1, thread.become(request.as)}
		if result.err == nil {
			result.fd, result.err = sys.Open(request.dir, request.name, request.how)
		}
		o.results <- result
		wake(o.answered)
	}
}

func (o *opener) open(request openRequest) (int, error) {
	o.requests <- request
	wake(o.asked)
	sleepOn(o.answered)
	result := <-o.results
	return result.fd, result.err
}

func wake(pipe [2]int) { retryInterrupted(syscall.Write, pipe[1]) }

func sleepOn(pipe [2]int) { retryInterrupted(syscall.Read, pipe[0]) }

func retryInterrupted(transfer func(int, []byte) (int, error), fd int) {
	for {
		if _, err := transfer(fd, []byte{0}); err != syscall.EINTR {
			return
		}
	}
}
