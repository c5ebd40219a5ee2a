//go:build linux && (amd64 || arm64)

package notify

import (
	"slices"
	"syscall"
	"unsafe"

	"github.com/sandexec/sandexec/linux/internal/sys"
)

// ShortSlice is the time slice for a thread that receives calls: see
// [sys.SetTimeSlice]. Before Linux 7.4 a signal fails a call with EINTR until the
// call is received, so that thread has to run as soon as it wakes.
const ShortSlice = 100_000

// maxOwners bounds the threads whose owner a queue keeps.
const maxOwners = 4096

// A Queue receives calls as soon as they are made, and hands them out so that the
// commands of a sandbox take turns. In the kernel's own order, a command with fifty
// busy processes would get fifty turns for each of its neighbour's.
type Queue struct {
	listener Listener
	waiter   waiter
	ownerOf  func(thread int) uint64
	owners   map[uint32]uint64 // a stale one costs only a turn
	lines    []line            // whose turn is next comes first
	previous uint32            // the thread of the last call that was handed out
	polled   []sys.PollFD
}

// A line holds the waiting calls of one owner, the oldest first.
type line struct {
	owner uint64
	calls []Call
}

// NewQueue returns the queue for l. The function ownerOf says which command a thread
// belongs to. It is nil if there is only one command.
// If isIdle is not nil, the queue polls through a burst of calls whenever that reports that
// a processor is idle.
func NewQueue(l Listener, ownerOf func(thread int) uint64, isIdle func() bool) *Queue {
	q := &Queue{listener: l, waiter: waiter{listener: l, isIdle: isIdle}, ownerOf: ownerOf, owners: map[uint32]uint64{}}
	q.waiter.shareProcessor(true)
	return q
}

// Next waits for a call, stores it in c, and returns -1. If one of the descriptors
// in others can be read or is hung up, it returns that descriptor instead. The
// error is EPIPE once no process is left under the filter.
func (q *Queue) Next(c *Call, others ...int) (ready int, err error) {
	q.polled = append(q.polled[:0], sys.PollFD{FD: int32(q.listener), Events: sys.PollIn})
	for _, fd := range others {
		q.polled = append(q.polled, sys.PollFD{FD: int32(fd), Events: sys.PollIn})
	}
	for {
		if len(q.lines) == 0 {
			err = q.waiter.wait(q.polled)
		} else {
			_, err = sys.Poll(q.polled, new(syscall.Timespec))
		}
		if err != nil {
			return -1, err
		}
		for _, other := range q.polled[1:] {
			if other.Ready != 0 {
				return int(other.FD), nil
			}
		}
		if q.polled[0].Ready&sys.PollHup != 0 {
			return -1, syscall.EPIPE
		}
		if q.polled[0].Ready&sys.PollIn == 0 && len(q.lines) > 0 {
			*c = q.pop()
			return -1, nil
		}
		if q.polled[0].Ready&sys.PollIn == 0 {
			continue // a signal made the listener report an error
		}

		*c = Call{}
		switch _, err := q.listener.ioctl(ioctlReceive, unsafe.Pointer(c)); {
		case err == syscall.ENOENT: // a signal has withdrawn the call
		case err != nil:
			return -1, err
		case len(q.lines) == 0 && c.Thread == q.previous:
			// The kernel gives the oldest call, so no other thread has been kept waiting.
			return -1, nil
		default:
			q.waiter.endBurst()
			q.Push(c)
		}
	}
}

// EndBurst stops the polling, for a server that is about to need a second processor itself.
func (q *Queue) EndBurst() { q.waiter.endBurst() }

// Push puts c behind the other calls of its owner.
func (q *Queue) Push(c *Call) {
	owner := q.owner(c.Thread)
	i := slices.IndexFunc(q.lines, func(l line) bool { return l.owner == owner })
	if i < 0 {
		i, q.lines = len(q.lines), append(q.lines, line{owner: owner})
	}
	q.lines[i].calls = append(q.lines[i].calls, *c)
}

func (q *Queue) pop() Call {
	first := q.lines[0]
	q.lines = slices.Delete(q.lines, 0, 1)
	if len(first.calls) > 1 {
		q.lines = append(q.lines, line{first.owner, first.calls[1:]})
	}
	q.previous = first.calls[0].Thread
	return first.calls[0]
}

func (q *Queue) owner(thread uint32) uint64 {
	owner, known := q.owners[thread]
	if known || q.ownerOf == nil {
		return owner
	}
	if len(q.owners) == maxOwners {
		clear(q.owners)
	}
	q.owners[thread] = q.ownerOf(int(thread))
	return q.owners[thread]
}
