package wire

import "github.com/sandexec/sandexec/internal/codec"

// A Job is a call on a socket that the supervisor has approved. The broker makes it
// for the command, and answers it.
type Job struct {
	ID      uint64 // of the notification
	Thread  uint32 // that is waiting in it
	Op      Op
	Address string    // a copy of the call's struct sockaddr
	Args    [2]uint64 // see each Op
	// MayBlock says that the call can wait for another process.
	MayBlock bool
	// Repeated says that a signal may have made the thread ask again for a connect
	// that has been made, as it can before Linux 5.19.
	Repeated bool
	As       Identity // unused unless the caller is root
}

// An Identity is what the kernel goes by when a thread uses a file or a socket.
type Identity struct {
	UID, GID uint32
	Groups   []uint32
	Caps     uint64
}

// An Op is a system call on sockets.
type Op uint8

// The calls.
const (
	// OpSocket makes a Unix socket. Its Args are the type and the protocol.
	OpSocket Op = iota + 1
	// OpConnect connects the message's first descriptor to the socket file that is
	// its second, or with no second to Address.
	OpConnect
	// OpDial connects a new TCP socket to Address. Its Args are the flags and the
	// number of the command's descriptor that the new socket replaces.
	OpDial
)

// DialedMode tells a socket that OpDial has made from a new one.
const DialedMode = 0o700

func (j *Job) code(c *codec.Coder) {
	codec.Number(c, &j.Op)
	codec.Text(c, &j.Address)
	codec.Each(c, codec.Number, &j.ID, &j.Args[0], &j.Args[1], &j.As.Caps)
	codec.Each(c, codec.Flag, &j.MayBlock, &j.Repeated)
	codec.Each(c, codec.Number, &j.Thread, &j.As.UID, &j.As.GID)
	codec.List(c, &j.As.Groups, codec.Number)
}
