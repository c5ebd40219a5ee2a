//go:build linux && (amd64 || arm64)

package linux

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/internal/privatetemp"
	"github.com/sandexec/sandexec/internal/proxy"
	"github.com/sandexec/sandexec/internal/refuse"
	"github.com/sandexec/sandexec/launch"
	"github.com/sandexec/sandexec/linux/internal/kin"
	"github.com/sandexec/sandexec/linux/internal/placeholder"
	"github.com/sandexec/sandexec/linux/internal/supervisor"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// A sandbox is a helper and, if there is a pid namespace, an init. Both are
// children of this process.
type sandbox struct {
	report       launch.Report
	init         *os.Process
	mark         kin.Mark // where there is no init
	lifeline     *os.File
	placeholders *placeholder.Set
	misleadsGo   bool // one of them is a .git, outside any repository
	temp         privatetemp.Dir
	sharedMemory string       // stands in for /dev/shm, if the broker has made it
	proxy        *proxy.Proxy // nil unless hosts or ports are allowed
	weakLandlock bool
	oneShot      bool
	cgroup       string                 // as in Backend
	supervisor   *supervisor.Supervisor // nil with neither witness nor broker

	talk    sync.Mutex // held for one exchange with the helper
	control *control
	unwatch func() // nil with no broker; see watchHelper

	mu       sync.Mutex
	commands map[*os.Process]int // started and not finished, with their pids
	closed   bool

	closing sync.Once
	gone    chan struct{} // closed when nothing is left
}

// Start implements [launch.Plan].
func (s *sandbox) Start(ctx context.Context, req *launch.Request) (*launch.Child, error) {
	spawn, err := newSpawn(req)
	if err != nil {
		return nil, err
	}
	return s.start(ctx, spawn)
}

func (s *sandbox) start(ctx context.Context, spawn *spawn) (*launch.Child, error) {
	copies, err := spawn.shieldInputs(s.report.Profile, s.weakLandlock)
	for _, f := range copies {
		defer f.Close()
	}
	if err != nil {
		return nil, err
	}
	if s.misleadsGo && !inRepository(spawn.Dir) {
		spawn.Env = withoutVersionStamp(spawn.Env, s.report.Profile)
	}
	watch := s.supervisor.Watch(spawn.req.Recorder)
	env, leave := s.proxy.Admit(s.temp.Environ(spawn.Env), spawn.req.Recorder, s.oneShot)
	spawn.Tag, spawn.Env = watch.Tag(), env
	var process *os.Process
	leash, err := s.leash(spawn)
	if err == nil {
		process, err = s.spawn(ctx, spawn)
	}
	if err != nil {
		leash.release()
		leave()
		_ = watch.End()
		return nil, err
	}
	if attr := spawn.req.SysProcAttr; attr != nil && attr.PidFD != nil {
		*attr.PidFD, _ = unix.PidfdOpen(process.Pid, 0) // -1 on failure, as documented there
	}
	child := &launch.Child{Process: process, Report: s.report}
	leash.hold(child)
	child.OnExit(func(*launch.Result) {
		leave()
		if err := watch.End(); err != nil {
			child.Report.LoseWitness(err)
		}
		s.mu.Lock()
		delete(s.commands, process)
		closed := s.closed
		s.mu.Unlock()
		if closed {
			s.close() // the teardown may have been waiting for this command
		}
	})
	return child, nil
}

func (s *sandbox) spawn(ctx context.Context, spawn *spawn) (*os.Process, error) {
	s.talk.Lock()
	defer s.talk.Unlock()
	closed := refuse.Start(launch.ErrClosed, "open a new one")
	if s.isClosed() {
		return nil, closed
	}
	process, failure, err := s.control.call(&spawn.Spawn, spawn.fds, func() error {
		if s.isClosed() {
			return syscall.ECANCELED
		}
		return ctx.Err()
	})
	runtime.KeepAlive(spawn.req)
	if err == nil && failure == nil {
		s.mu.Lock()
		s.commands[process] = process.Pid
		s.mu.Unlock()
		return process, nil
	}

	end(process)
	switch {
	case errors.Is(err, syscall.E2BIG): // nothing was sent
		return nil, execError(spawn.req, syscall.E2BIG)
	case errors.Is(err, syscall.EBADF):
		return nil, execError(spawn.req, syscall.EBADF)
	case err != nil:
		s.kill() // the two sides are out of step
		if errors.Is(err, ctx.Err()) {
			return nil, err
		}
		return nil, refuse.Start(fmt.Errorf("%w: talk to the helper: %w", launch.ErrClosed, err), "open a new one")
	case s.isClosed(), failure.Step == wire.StepFork && s.init != nil && s.initIsEnding():
		return nil, closed
	}
	return nil, spawn.error(failure, s.report.Profile)
}

// initIsEnding reports whether init has let go of the lifeline. It does that
// long before it is dead, if a command has yet to be reaped.
func (s *sandbox) initIsEnding() bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(s.lifeline.Fd())}}, 0)
	return n > 0
}

func (s *sandbox) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

// kill ends every process in the sandbox. The helper lives on to finish its
// exchange: only it may know of a command that has to be reaped.
//
// To find processes by their mark takes descriptors. If there are none to spare,
// kill leaves the work to the helper, and reports so.
func (s *sandbox) kill() (byHelper bool) {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	if s.init != nil {
		_ = s.init.Kill() // it may be gone already
	}
	if byHelper = !s.mark.Kill(); byHelper {
		_ = s.lifeline.Close() // it may be closed already
	}
	return byHelper
}

// watchHelper kills the sandbox if the helper dies, since nothing would answer
// the calls that its broker had taken. That takes a thread, which a short-lived
// sandbox is spared. Call stop once the helper is dead.
func (s *sandbox) watchHelper() (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(time.Second, func() {
		defer close(done)
		if awaitDeath(s.control.helper); !s.isClosed() {
			s.kill()
		}
	})
	return func() {
		if !timer.Stop() {
			<-done
		}
	}
}

// Close implements [launch.Session].
func (s *sandbox) Close() error {
	s.close()
	return nil
}

// close kills the sandbox and waits until nothing is left of it. But init cannot
// end before each command has been reaped, which is up to whoever started it.
// While one has not, close waits only for its death.
func (s *sandbox) close() {
	s.closing.Do(func() {
		byHelper := s.kill()
		s.talk.Lock() // the kill ends any exchange
		defer s.talk.Unlock()
		if byHelper {
			s.control.dismiss()
		}
		s.control.close()
		if s.unwatch != nil {
			s.unwatch()
		}
		s.mark.Kill() // that exchange may have added a command
		s.proxy.Close()
		go s.release()
	})

	commands := s.unreaped()
	for _, p := range commands {
		awaitDeath(p)
	}
	if len(commands) == 0 {
		<-s.gone
	}
}

func (s *sandbox) unreaped() []*os.Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.commands, reaped)
	return slices.Collect(maps.Keys(s.commands))
}

// release waits for the last process, and then removes what that depended on.
func (s *sandbox) release() {
	defer close(s.gone)
	end(s.init)
	_ = s.lifeline.Close()
	s.supervisor.Wait()
	if s.placeholders != nil {
		s.placeholders.Release()
	}
	_ = s.temp.Remove() // the command's own result stands
	_ = os.RemoveAll(s.sharedMemory)
}
