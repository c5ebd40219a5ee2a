//go:build linux && (amd64 || arm64)

package supervisor

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/linux/internal/notify"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// A socketBroker decides which calls on sockets the helper makes for a command. Where the
// kernel cannot tell the addresses that a profile allows from others, the filter withholds
// those calls, and each becomes a [wire.Job] or is refused.
type socketBroker struct {
	*Config
	*inspector
	listener notify.Listener
	jobs     wire.Conn
	servers  servers
	// lastConnect has each thread's last connect, on a kernel that may repeat one.
	lastConnect map[uint32]connectCall
}

func newSocketBroker(c *Config, in *inspector, fds Descriptors) *socketBroker {
	b := &socketBroker{
		Config: c, inspector: in, listener: notify.Listener(fds.Listener), jobs: wire.Conn{FD: fds.Jobs},
		lastConnect: map[uint32]connectCall{},
	}
	if c.Remit.Sockets {
		b.servers.grant(c.Profile.Sockets())
	}
	return b
}

// A job is a message with its descriptors.
type job struct {
	wire.Job
	fds []int
}

// takes reports whether n is the broker's to make or refuse.
func (b *socketBroker) takes(n *notify.Call) bool {
	return n.Number == unix.SYS_SOCKET && b.Remit.Sockets || n.Number == unix.SYS_CONNECT && (b.Remit.Sockets || b.Remit.Dials)
}

// delegate has the helper make and answer n, or returns the errno to answer it with.
func (b *socketBroker) delegate(n *notify.Call) error {
	j := job{Job: wire.Job{ID: n.ID, Thread: n.Thread}}
	defer func() { closeAll(j.fds) }()
	err := b.turnTo(thread(n.Thread))
	if err == nil {
		err = b.plan(&j, n)
	}
	if err == nil && b.Root {
		j.As, err = b.Task.Identity()
	}
	// All that was read of the thread is its own only if it has been waiting throughout.
	if err == nil && b.listener.Waiting(n.ID) && b.jobs.Send(&j.Job, j.fds...) != nil {
		return unix.EACCES
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	if err != nil {
		return unix.EPERM
	}
	return nil
}

func (b *socketBroker) plan(j *job, n *notify.Call) error {
	a := &n.Args
	switch {
	case n.Number == unix.SYS_SOCKET:
		j.Op, j.Args = wire.OpSocket, [2]uint64{uint64(uint32(a[1])), uint64(uint32(a[2]))}
		return nil
	case b.Remit.Sockets:
		return b.planConnect(j, int32(a[0]), a[1], uint32(a[2]))
	}
	return b.planDial(j, int32(a[0]), a[1], uint32(a[2]))
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
