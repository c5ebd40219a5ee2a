//go:build linux && (amd64 || arm64)

package helper

import (
	"runtime"
	"syscall"
	_ "unsafe" // for go:linkname

	"github.com/sandexec/sandexec/linux/internal/kin"
	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

func init() {
	version, ok := syscall.Getenv(wire.Marker)
	if !ok {
		return
	}
	// In a setuid program, whoever set the marker would command its privileges.
	if version != wire.Version || privileged() {
		_, _ = syscall.Write(2, []byte("sandexec: "+wire.Marker+" is for internal use; unset it\n"))
		syscall.Exit(125)
	}
	syscall.Exit(Serve())
}

//go:linkname auxv runtime.getAuxv
func auxv() []uintptr

func privileged() bool {
	const atSecure = 23
	for v := auxv(); len(v) >= 2; v = v[2:] {
		if v[0] == atSecure {
			return v[1] != 0
		}
	}
	return true
}

// A sandbox is the helper's state.
type sandbox struct {
	wire.Setup
	watched []identity // of Tree.Watched, when it was built
	filters []syscall.SockFprog
	// Once the filter is loaded, to open these would be to wait for the supervisor.
	nullIn, nullOut int
	reads           int            // the ruleset of Landlock.Reads, or -1
	openFiles       syscall.Rlimit // the limit that commands start with
	brokers         *brokers       // nil if none is wanted
	sockets         descriptors    // until they have been sent
	listener        descriptors    // with the brokers' sockets, until they have been sent
}

// Serve answers the caller's messages until there are no more, and returns the
// helper's exit status. It is exported for its address, which tells the caller
// whether this code is part of the main executable.
func Serve() int {
	conn := &wire.Conn{FD: wire.ControlFD}
	var s sandbox
	fds, err := conn.Receive(&s.Setup)
	if err != nil {
		return 1
	}
	sys.Cookie = uintptr(s.Cookie)
	if s.Join != (wire.Join{}) {
		if conn.Send(reply(join(s.Join, fds))) != nil {
			return 1
		}
		return 0
	}
	// Go starts no thread from a locked one, which would pass on its confinement.
	runtime.LockOSThread()
	if s.OneShot && s.Mark == 0 {
		return s.serve(conn, fds)
	}
	// Landlock judges a signal to this process by the main thread's domain, so
	// that thread must stay out of the one which the commands share.
	status := make(chan int, 1)
	go func() {
		runtime.LockOSThread()
		status <- s.serve(conn, fds)
	}()
	if s.Mark == 0 {
		return <-status
	}
	// With no init, it falls to this thread to end what outlives the caller.
	for _, err := syscall.Read(wire.LifelineFD, []byte{0}); err == syscall.EINTR; {
		_, err = syscall.Read(wire.LifelineFD, []byte{0})
	}
	// The other thread may be starting a command.
	for {
		served := len(status) > 0
		if kin.Mark(s.Mark).Kill(); served {
			return 0
		}
		_ = syscall.Nanosleep(&syscall.Timespec{Nsec: 1e6}, nil)
	}
}

// serve must keep its thread, to which capabilities, Landlock and seccomp belong.
func (s *sandbox) serve(conn *wire.Conn, scratch []int) int {
	defer sys.Close(conn.FD)
	pid, err := s.build(scratch)
	if conn.Send(reply(pid, err), append(s.sockets, s.listener...)...) != nil || err != nil {
		return 1
	}
	s.sockets.close()
	s.listener.close()
	if s.Broker.Files {
		defer s.brokers.files.Close()
	}
	for {
		if s.serveFilesUntil(conn.FD) != nil {
			return 1
		}
		var spawn wire.Spawn
		fds, err := conn.Receive(&spawn)
		if err != nil {
			return 1
		}
		if conn.Send(reply(s.spawn(&spawn, fds))) != nil {
			return 1
		}
		if s.OneShot && s.brokers == nil {
			return 0
		}
	}
}

// fail describes the failure of a step, if err is one.
func fail(step wire.Step, path string, err error) error {
	if err == nil {
		return nil
	}
	errno, ok := err.(syscall.Errno)
	if !ok {
		return err
	}
	return &wire.Failure{Step: step, Path: path, Errno: errno}
}

func reply(pid int, err error) *wire.Reply {
	r := &wire.Reply{Pid: uint32(pid)}
	if f, ok := err.(*wire.Failure); ok {
		r.Failure = *f
	} else if err != nil {
		r.Failure = wire.Failure{Step: wire.Step(err.Error()), Errno: syscall.EINVAL}
	}
	return r
}
