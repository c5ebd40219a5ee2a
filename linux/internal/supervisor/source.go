//go:build linux && (amd64 || arm64)

package supervisor

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/linux/internal/broker"
	"github.com/sandexec/sandexec/linux/internal/notify"
)

// errEnded means that no more calls can come.
var errEnded = errors.New("the sandbox has ended")

// receive waits for the next call. If there is a broker of files, that receives them all
// and refers some to us. Otherwise they come straight from the listener.
func (s *Supervisor) receive() (*broker.Referral, error) {
	r := new(broker.Referral)
	var err error
	if s.queue == nil {
		err = s.receiveReferral(r)
	} else if ready, nextErr := s.queue.Next(&r.Call, s.fds.Lifeline); ready >= 0 {
		err = unix.EPIPE
	} else {
		err = nextErr
	}
	if errors.Is(err, unix.EPIPE) {
		return nil, errEnded
	}
	return r, os.NewSyscallError("receive a notification", err)
}

func (s *Supervisor) receiveReferral(r *broker.Referral) error {
	for {
		if _, err := r.Receive(s.fds.Referrals); err != nil || !r.WantsMemory {
			return err
		}
		memory, err := unix.Open(thread(r.Thread).proc("mem"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if isShortage(err) { // the kernel's answer would be "Permission denied"
			r.Answer, r.Decided = notify.Result(unix.ENFILE), true
		}
		if err == nil {
			err = r.Send(s.fds.Referrals, memory, 0)
			_ = unix.Close(memory)
		}
		if err != nil {
			return nil // the broker cannot see this call, so it is ours to answer
		}
	}
}

// ownerOf returns the tag of a thread's command, by which commands take turns.
func ownerOf(id int) uint64 {
	tag, _ := thread(id).tag() // if that fails, its calls are queued under owner 0
	return tag
}
