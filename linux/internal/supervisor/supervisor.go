//go:build linux && (amd64 || arm64)

package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/denial"
	"github.com/sandexec/sandexec/linux/internal/broker"
	"github.com/sandexec/sandexec/linux/internal/filter"
	"github.com/sandexec/sandexec/linux/internal/kin"
	"github.com/sandexec/sandexec/linux/internal/notify"
	"github.com/sandexec/sandexec/linux/internal/recipe"
	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/profile"
)

// patience is how long one call is looked at before the witness is given up.
// A path on a file system that hangs can hold it for ever.
var patience = 3 * time.Second

// brokerPatience is longer, since with a broker of sockets commands lose their connections.
const brokerPatience = time.Minute

// Config describes a sandbox.
type Config struct {
	Profile *profile.Resolved
	// Refusals and Withheld are the filter as it would be with no supervisor.
	// Only what the second refuses can be eased.
	Refusals, Withheld string
	Shared             bool // it runs more than one command

	Witness      bool
	Reads        bool // reads are witnessed
	HostSockets  bool // the host's Unix sockets are open, whatever the profile says
	Placeholders []string

	Remit     recipe.Remit
	Reachable []netip.AddrPort // for Remit.Dials
	Root      bool             // the caller was root
	// KillableWait is false if a signal can make a thread repeat a call that has been made.
	KillableWait bool
	Mark         kin.Mark // set if there are no namespaces
}

// Descriptors are what a supervisor works with, and closes. One that it lacks is -1.
type Descriptors struct {
	Listener  int
	Referrals int // the socket from the broker of files
	Jobs      int // the socket to the broker of sockets
	// Lifeline is a pipe whose hang-up ends the supervisor. It is needed with no pid
	// namespace, where an orphan that is never reaped would keep the listener alive.
	Lifeline int
}

// A Supervisor serves one sandbox. A nil Supervisor watches nothing.
type Supervisor struct {
	fds                Descriptors
	listener           notify.Listener
	queue              *notify.Queue // nil if the calls come as referrals
	refusals, withheld func() (*filter.Machine, error)
	config             Config
	patience           time.Duration
	done               chan struct{}

	mu      sync.Mutex
	watches map[uint64]*Watch
	lastTag uint64
	failure error
	// The call that is being looked at, and the one that was when the watchdog was set.
	current, suspect *call
	watchdog         *time.Timer
}

// Start serves a sandbox until no more calls can come from it.
func Start(fds Descriptors, c Config) *Supervisor { return start(fds, c, newJudge(&c, fds)) }

func start(fds Descriptors, c Config, j judge) *Supervisor {
	machine := func(program string) func() (*filter.Machine, error) {
		return sync.OnceValues(func() (*filter.Machine, error) { return filter.NewMachine(program) })
	}
	s := &Supervisor{
		fds: fds, listener: notify.Listener(fds.Listener), config: c, refusals: machine(c.Refusals),
		done: make(chan struct{}), watches: map[uint64]*Watch{}, patience: patience,
	}
	if fds.Jobs >= 0 {
		s.patience = brokerPatience
	}
	if c.Withheld != "" {
		s.withheld = machine(c.Withheld)
	}
	switch {
	case fds.Referrals >= 0:
	case c.Shared:
		s.queue = notify.NewQueue(s.listener, ownerOf, nil)
	default:
		s.queue = notify.NewQueue(s.listener, nil, nil)
	}
	go s.serve(j)
	return s
}

// Wait returns once the listener is closed.
func (s *Supervisor) Wait() {
	if s != nil {
		<-s.done
	}
}

// serve answers calls, blindly if j is nil.
func (s *Supervisor) serve(j judge) {
	if s.queue != nil {
		// The thread is the calling program's, which gets it back as it was.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		sys.SetTimeSlice(notify.ShortSlice)
		defer sys.SetTimeSlice(0)
	}
	for {
		referral, err := s.receive()
		if err != nil {
			if j != nil {
				j.close()
			}
			s.stop(err)
			return
		}
		c := s.newCall(referral)
		if j != nil {
			s.begin(c)
			s.look(j, c)
			if !s.finish(c) {
				j.close()
				return
			}
		}
		if !c.delegated {
			s.listener.Answer(c.ID, c.answer)
		}
	}
}

func (s *Supervisor) newCall(r *broker.Referral) *call {
	c := &call{Referral: r, refused: s.ask(s.refusals, &r.Call), withheld: s.ask(s.withheld, &r.Call)}
	c.answer = c.blindAnswer()
	return c
}

// ask returns the error that a filter gives n, if there is such a filter.
func (s *Supervisor) ask(load func() (*filter.Machine, error), n *notify.Call) unix.Errno {
	if load == nil {
		return 0
	}
	machine, err := load()
	if err != nil {
		s.fail(err)
		return unix.ENOSYS
	}
	return machine.Refusal(&filter.Call{Number: n.Number, Arch: n.Arch, Args: n.Args})
}

// look decides c, and records what it is refused. That is not worth the calling
// process, so it may not panic.
func (s *Supervisor) look(j judge, c *call) {
	defer func() {
		if r := recover(); r != nil {
			s.fail(fmt.Errorf("panic: %v", r))
		}
	}()
	j.judge(c, func(findings []finding, err error) { s.record(&c.Call, findings, err) })
}

func (s *Supervisor) record(n *notify.Call, findings []finding, err error) {
	blind := isBlindness(err)
	if !s.config.Witness || len(findings) == 0 && !blind {
		return
	}
	t := thread(n.Thread)
	watch, tagErr := s.watchOf(t)
	switch {
	case !s.listener.Waiting(n.ID):
	case tagErr != nil:
		s.fail(tagErr)
	case watch == nil: // its command has finished
	case blind:
		watch.fail(err)
	default:
		for _, f := range findings {
			watch.recorder.AddFunc(f.op, f.target, func() denial.Denial {
				d := f.describe()
				d.Evidence, d.Process = denial.Witnessed, t.process()
				d.Grant = cmp.Or(s.config.Profile.GrantForProgram(d.Target, d.Process.Name), d.Grant)
				return d
			})
		}
	}
}

// isBlindness tells our own failures from those of a call with bad arguments.
func isBlindness(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	badArguments := []unix.Errno{unix.EFAULT, unix.ENAMETOOLONG, unix.EINVAL, unix.E2BIG, unix.ENOENT, unix.ESRCH}
	return err != nil && !slices.Contains(badArguments, errno)
}

// begin sets the watchdog only if it is not running, to keep timers out of a burst of calls.
func (s *Supervisor) begin(n *call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current = n; s.watchdog == nil {
		s.suspect, s.watchdog = n, time.AfterFunc(s.patience, s.checkProgress)
	}
}

// finish reports whether n is still this goroutine's to answer.
func (s *Supervisor) finish(n *call) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	ours := s.current == n
	s.current = nil
	return ours
}

// checkProgress takes over from a witness that has stalled.
func (s *Supervisor) checkProgress() {
	s.mu.Lock()
	n, stalled := s.current, s.current != nil && s.current == s.suspect
	switch s.watchdog = nil; {
	case stalled:
		s.current = nil
	case n != nil:
		s.suspect, s.watchdog = n, time.AfterFunc(s.patience, s.checkProgress)
	}
	s.mu.Unlock()
	if stalled {
		s.fail(fmt.Errorf("one call took it more than %v", s.patience))
		s.listener.Answer(n.ID, s.newCall(n.Referral).answer)
		s.serve(nil)
	}
}

// stop makes every notified call fail from now on.
func (s *Supervisor) stop(reason error) {
	if !errors.Is(reason, errEnded) {
		s.fail(reason)
	}
	s.mu.Lock()
	if s.watchdog != nil {
		s.watchdog.Stop()
	}
	s.mu.Unlock()
	for _, fd := range []int{s.fds.Listener, s.fds.Referrals, s.fds.Jobs, s.fds.Lifeline} {
		sys.Close(fd)
	}
	close(s.done)
}

func (s *Supervisor) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil {
		s.failure = err
	}
}
