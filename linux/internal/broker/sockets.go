//go:build linux && (amd64 || arm64)

package broker

import (
	"strconv"
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/notify"
	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// maxUnanswered bounds the sockets that are kept for calls which may never come again.
const maxUnanswered = 1024

// sockets is the broker of socket calls. The supervisor decides which those are.
type sockets struct {
	threads  *Threads
	listener notify.Listener
	proc     int // the host's /proc
	// unanswered has, by thread, the socket that it was given for a call which a signal
	// then interrupted. That happens before Linux 5.19, and the thread asks again.
	unanswered map[uint32]givenSocket
}

type givenSocket struct {
	args  [2]uint64
	fd    int // the command's
	inode uint64
}

// ServeSockets performs the jobs that arrive on conn, until it is closed. The calling
// thread must be confined, and on the network in which sockets are to be made.
func ServeSockets(threads *Threads, listener notify.Listener, conn *wire.Conn, proc int) {
	s := &sockets{threads: threads, listener: listener, proc: proc, unanswered: map[uint32]givenSocket{}}
	thread := credentials{setup: threads.Setup}
	for {
		job := new(wire.Job)
		fds, err := conn.Receive(job)
		switch {
		case err != nil:
			return
		case threads.Setup.NewNetwork && job.Op != wire.OpConnect:
			s.run(job, fds, syscall.EPERM) // this thread is on the host's network, and commands are not
		case job.MayBlock:
			threads.goWaiting(job.As, func(err error) { s.run(job, fds, err) })
		default:
			s.run(job, fds, thread.become(job.As))
		}
	}
}

// run performs job unless err is set, closes fds, and answers the call.
func (s *sockets) run(job *wire.Job, fds []int, err error) {
	if err == nil && job.Op == wire.OpSocket {
		s.makeSocket(job)
		return
	}
	if err == nil && job.Op == wire.OpDial {
		s.listener.Answer(job.ID, s.dial(job))
		return
	}
	if err == nil {
		err = connect(job, fds)
	}
	for _, fd := range fds {
		sys.Close(fd)
	}
	s.listener.Answer(job.ID, notify.Result(err))
}

func (s *sockets) makeSocket(job *wire.Job) {
	given, ok := s.unanswered[job.Thread]
	delete(s.unanswered, job.Thread)
	if !ok || given.args != job.Args || !s.stillHas(job.Thread, given) {
		fd, err := syscall.Socket(syscall.AF_UNIX, int(job.Args[0])|syscall.SOCK_CLOEXEC, int(job.Args[1]))
		if err != nil {
			s.listener.Answer(job.ID, notify.Result(err))
			return
		}
		var st syscall.Stat_t
		_ = syscall.Fstat(fd, &st) // without the inode, the socket is not given a second time
		answer := s.listener.MoveFile(job.ID, fd, job.Args[0])
		if fd, ok = answer.Descriptor(); !ok {
			s.listener.Answer(job.ID, answer)
			return
		}
		given = givenSocket{job.Args, fd, st.Ino}
	}
	if !s.listener.Answer(job.ID, notify.Value(given.fd)) && len(s.unanswered) < maxUnanswered {
		s.unanswered[job.Thread] = given
	}
}

func (s *sockets) stillHas(thread uint32, given givenSocket) bool {
	st, err := sys.Stat(s.proc, strconv.Itoa(int(thread))+"/fd/"+strconv.Itoa(given.fd), 0)
	return err == nil && st.Ino == given.inode && st.Mode&syscall.S_IFMT == syscall.S_IFSOCK
}

func (s *sockets) dial(job *wire.Job) notify.Answer {
	family, flags, target := int(job.Address[0]), job.Args[0], int(job.Args[1]) // both architectures are little-endian
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return notify.Result(err)
	}
	err = connect(job, []int{fd})
	if err == nil {
		err = syscall.SetNonblock(fd, flags&syscall.O_NONBLOCK != 0)
	}
	if err == nil {
		err = syscall.Fchmod(fd, wire.DialedMode)
	}
	if err != nil {
		sys.Close(fd)
		return notify.Result(err)
	}
	return s.listener.ReplaceFile(job.ID, fd, target, flags)
}

func connect(job *wire.Job, fds []int) (err error) {
	switch {
	case len(fds) == 2: // the working directory is /proc/self/fd
		err = syscall.Connect(fds[0], &syscall.SockaddrUnix{Name: strconv.Itoa(fds[1])})
	case len(fds) == 1:
		_, err = sys.Call(syscall.SYS_CONNECT, uintptr(fds[0]), uintptr(sys.CString(job.Address)), uintptr(len(job.Address)), 0, 0)
	default:
		return syscall.EMFILE // the kernel drops the descriptors that do not fit
	}
	// The command never heard the first result, so it gets that in place of these.
	switch {
	case job.Repeated && err == syscall.EISCONN:
		return nil
	case job.Repeated && err == syscall.EALREADY:
		return syscall.EINPROGRESS
	}
	return err
}
