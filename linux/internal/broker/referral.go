//go:build linux && (amd64 || arm64)

package broker

import (
	"syscall"
	"unsafe"

	"github.com/sandexec/sandexec/linux/internal/notify"
)

// A Referral passes a call from the broker to the supervisor, which answers it.
// Each is one packet on a socket of type SOCK_SEQPACKET.
type Referral struct {
	notify.Call
	// Answer is the one to give, if Decided. Otherwise the supervisor gives the filter's.
	Answer  notify.Answer
	Decided bool
	// Forbidden says that the broker refuses the call in the filter's place, for an
	// argument that is out of the filter's sight.
	Forbidden bool
	// WantsMemory asks the supervisor to send the referral back, with the thread's
	// /proc/ID/mem. Under Yama only an ancestor of a process may open that.
	WantsMemory bool
}

func (r *Referral) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(r)), unsafe.Sizeof(*r)) }

// Send sends r, with the descriptor file unless that is -1. The flags are sendmsg's.
func (r *Referral) Send(socket, file, flags int) error {
	var rights []byte
	if file >= 0 {
		rights = syscall.UnixRights(file)
	}
	for {
		if err := syscall.Sendmsg(socket, r.bytes(), rights, nil, flags|syscall.MSG_NOSIGNAL); err != syscall.EINTR {
			return err
		}
	}
}

// Receive waits for a referral, and returns its descriptor or -1. The error is EPIPE
// once the other side has gone.
func (r *Referral) Receive(socket int) (file int, err error) {
	control := make([]byte, syscall.CmsgSpace(4))
	for {
		n, controlSize, _, _, err := syscall.Recvmsg(socket, r.bytes(), control, syscall.MSG_CMSG_CLOEXEC)
		switch {
		case err == syscall.EINTR:
			continue
		case err == syscall.ECONNRESET, err == nil && n != len(r.bytes()):
			return -1, syscall.EPIPE
		case err != nil:
			return -1, err
		case controlSize < syscall.CmsgLen(4):
			return -1, nil
		}
		return int(*(*int32)(unsafe.Pointer(&control[syscall.CmsgLen(0)]))), nil
	}
}
