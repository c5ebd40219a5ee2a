//go:build linux && (amd64 || arm64)

package supervisor

import (
	"cmp"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/denial"
)

// firstTag is so high that nothing would take it for a real limit.
const firstTag = 1 << 62

// A Watch leads the denials of one command, and of its descendants, to a recorder.
// A nil Watch does nothing.
type Watch struct {
	s        *Supervisor
	tag      uint64
	recorder *denial.Recorder
	failure  error // guarded by s.mu
}

// CanTag reports whether the children of this process can be given tags.
func CanTag() bool {
	var limit unix.Rlimit
	return unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) == nil && limit.Max == unix.RLIM_INFINITY
}

// Watch is for a command that is about to start. It must be followed by End.
func (s *Supervisor) Watch(recorder *denial.Recorder) *Watch {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &Watch{s: s, recorder: recorder}
	if s.config.Shared && CanTag() {
		s.lastTag++
		w.tag = firstTag + s.lastTag
	}
	switch {
	case !s.config.Witness: // the tag still gives the command its turns
	case recorder == nil:
		w.failure = errors.New("the chain has no classify stage")
	default:
		s.watches[w.tag] = w
	}
	return w
}

// Tag returns what the command's soft RLIMIT_LOCKS must be, or 0 for any.
//
// Linux has ignored that limit since 2.4.25, yet every descendant inherits it,
// orphans too. A listener for each command would tell as much, but to load its
// filter takes a third as long as a launch.
func (w *Watch) Tag() uint64 {
	if w == nil {
		return 0
	}
	return w.tag
}

// End returns why the command's denials may be incomplete, if they may.
func (w *Watch) End() error {
	if w == nil || !w.s.config.Witness {
		return nil
	}
	w.s.mu.Lock()
	defer w.s.mu.Unlock()
	delete(w.s.watches, w.tag)
	return cmp.Or(w.failure, w.s.failure)
}

func (w *Watch) fail(err error) {
	w.s.mu.Lock()
	defer w.s.mu.Unlock()
	w.failure = cmp.Or(w.failure, err)
}

// watchOf returns the watch that covers t, if it has not ended.
func (s *Supervisor) watchOf(t thread) (_ *Watch, err error) {
	var tag uint64
	if s.config.Shared {
		if tag, err = t.tag(); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config.Shared && (tag <= firstTag || tag > firstTag+s.lastTag) {
		// It could belong to any command that is running.
		for _, w := range s.watches {
			w.failure = cmp.Or(w.failure, errors.New("a process changed its RLIMIT_LOCKS, which tells whose it is"))
		}
	}
	return s.watches[tag], nil
}
