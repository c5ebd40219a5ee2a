//go:build linux && (amd64 || arm64)

package broker

import (
	"strconv"
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/filecall"
	"github.com/sandexec/sandexec/linux/internal/notify"
	"github.com/sandexec/sandexec/linux/internal/procfile"
	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/text"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// Files is the broker of file calls. Only the thread that starts commands may use it.
type Files struct {
	*wire.Policy
	threads   *Threads
	policy    *policy
	listener  notify.Listener
	queue     *notify.Queue
	referrals int // the socket to the supervisor
	proc      int // the host's /proc
	finder    filecall.Finder
	memories  lentMemories
	opener    *opener // nil until it is needed

	thread credentials
	helper wire.Identity
	// Until one of these is set, root's commands all have the same identity.
	otherUsers        bool // a command has been started with ids of its own
	otherCapabilities bool // one has called capset
	umasks            umasks
	// lastExisted says that the last open with O_CREAT found its file there already.
	lastExisted bool
	// boundSocket is set once a command has bound a socket to a path: see [Files.mayMoveSocket].
	boundSocket bool
}

// NewFiles returns the broker for a listener. The descriptor proc is the host's /proc,
// and the working directory must be its self/fd, so that a descriptor's number is a
// path to its file.
func NewFiles(threads *Threads, listener notify.Listener, referrals, proc int) (_ *Files, err error) {
	setup := threads.Setup
	b := &Files{
		Policy: &setup.Broker.Policy, threads: threads, listener: listener, referrals: referrals, proc: proc,
		thread: credentials{setup: setup, extra: setup.Broker.Caps}, umasks: umasks{changing: map[int]uint64{}},
	}
	b.finder.OwnFiles = sys.AtFDCWD
	if b.finder.Root, err = sys.Open(sys.AtFDCWD, "/", sys.OpenHow{Flags: sys.OPath}); err != nil {
		return nil, err
	}
	if setup.OneShot {
		b.queue = notify.NewQueue(listener, nil, b.hasIdleProcessor)
	} else {
		b.queue = notify.NewQueue(listener, b.ownerOf, b.hasIdleProcessor)
	}

	groups, err := syscall.Getgroups()
	b.helper = wire.Identity{UID: uint32(syscall.Geteuid()), GID: uint32(syscall.Getegid()), Caps: b.thread.permitted()}
	for _, group := range groups {
		b.helper.Groups = append(b.helper.Groups, uint32(group))
	}
	b.thread.now = &b.helper
	return b, err
}

// Close makes the calls that nobody will serve fail, rather than wait.
func (b *Files) Close() {
	_ = syscall.Shutdown(b.referrals, syscall.SHUT_RDWR) // the supervisor then closes its copy of the listener
	sys.Close(int(b.listener))
}

// ownerOf identifies the command that a thread belongs to. Each command of a sandbox has its
// own soft RLIMIT_LOCKS, which its descendants inherit.
func (b *Files) ownerOf(thread int) uint64 {
	b.finder.Task.Reset(b.proc, thread)
	tag, _ := b.finder.Task.SoftLimit("Max file locks") // if that fails, its calls are queued under owner 0
	return tag
}

// hasIdleProcessor reports whether every thread that can run has a processor, this one included.
func (b *Files) hasIdleProcessor() bool {
	fd, err := sys.Open(b.proc, "loadavg", sys.OpenHow{})
	if err != nil {
		return false
	}
	defer sys.Close(fd)
	load, _ := procfile.ReadOpen(fd, make([]byte, 128)) // such as "0.10 0.20 0.30 2/345 6789"
	fields := text.Fields(string(load), " /")
	if len(fields) < 4 {
		return false
	}
	runnable, err := strconv.Atoi(fields[3])
	return err == nil && max(runnable, 2) <= int(b.threads.Setup.Broker.Processors)
}

// ExpectOtherUsers must be called before a command is started with other ids than the
// helper's. Until then the broker need not read each caller's, since no command can change them.
func (b *Files) ExpectOtherUsers() { b.otherUsers = true }

// ServeUntil serves calls until fd can be read. It leaves the thread as it found it,
// fit to start a command.
func (b *Files) ServeUntil(fd int) error {
	sys.SetTimeSlice(notify.ShortSlice)
	defer sys.SetTimeSlice(0)
	var n notify.Call
	for {
		switch ready, err := b.queue.Next(&n, fd, b.referrals); {
		case err != nil:
			return err
		case ready == fd:
			return b.thread.set(b.helper)
		case ready == b.referrals:
			if err := b.receiveMemory(); err != nil {
				return err
			}
		default:
			b.serve(&n)
		}
	}
}

// serve sees to it that n gets an answer.
func (b *Files) serve(n *notify.Call) {
	switch {
	case n.Number == syscall.SYS_UMASK:
		b.serveUmask(n)
	case n.Number == syscall.SYS_CAPSET:
		b.otherCapabilities = true
		b.listener.Answer(n.ID, notify.Continue)
	case n.Number == syscall.SYS_BIND, filecall.Decode(n).Op != 0:
		b.servePath(n, -1)
	default:
		b.refer(Referral{Call: *n})
	}
}

// A request is a call that is being served.
type request struct {
	*notify.Call
	file filecall.Call
	name filecall.Name // at file.At
	as   wire.Identity
	// at and to are the targets of file.At and file.To.
	at, to filecall.Target
	// lent says that the supervisor has just lent the memory that the call is read from.
	lent bool
}

func (r *request) close() {
	r.at.Close()
	r.to.Close()
}

// servePath serves a call that names a file. The descriptor memory is the thread's
// /proc/ID/mem if the supervisor has just sent that, and otherwise -1.
func (b *Files) servePath(n *notify.Call, memory int) {
	r := request{Call: n, file: filecall.Decode(n), at: filecall.NoTarget, to: filecall.NoTarget, lent: memory >= 0}
	defer r.close()
	if b.policy == nil { // many commands make no watched call, and should not pay for it
		b.policy = newPolicy(b.Policy)
	}

	task := &b.finder.Task
	task.Reset(b.proc, int(n.Thread))
	if task.Memory = memory; !r.lent {
		task.Memory = b.memories.of(task)
	}
	err := b.actAsTask(&r)
	switch {
	case err != nil:
	case n.Number == syscall.SYS_BIND:
		err = b.serveBind(&r)
	default:
		err = b.serveFileCall(&r)
	}
	if err != nil {
		b.handleError(&r, err)
	}
}

// actAsTask gives this thread the task's credentials, with which to walk its paths too.
func (b *Files) actAsTask(r *request) (err error) {
	switch {
	case !b.threads.Setup.Broker.Root:
		return nil
	case b.otherUsers:
		r.as, err = b.finder.Task.Identity()
	case b.otherCapabilities:
		r.as = b.helper
		r.as.Caps, err = sys.EffectiveCapabilities(b.finder.Task.ID)
	default:
		r.as = b.helper
	}
	if err != nil {
		return err
	}
	return b.thread.become(r.as)
}

// handleError finishes a call whose serving returned an error. It asks the supervisor for the
// task's memory, or has it answer with that error, or leaves the answer to it.
func (b *Files) handleError(r *request, err error) {
	switch {
	case err == filecall.ErrUnreadable && !r.lent:
		b.memories.forget(&b.finder.Task)
		b.refer(Referral{Call: *r.Call, WantsMemory: true})
	case r.Number == syscall.SYS_BIND, b.kernelWouldFailToo(r, err): // an unchecked bind must not continue
		b.referWith(r, notify.Result(err))
	default:
		b.refer(Referral{Call: *r.Call})
	}
}

// kernelWouldFailToo reports whether the kernel would give the task err as well. The broker
// answers with such an error itself. If it let the call continue, the kernel would walk the path
// again and might find a newly made directory, and Landlock would then refuse an allowed call.
func (b *Files) kernelWouldFailToo(r *request, err error) bool {
	if _, isErrno := err.(syscall.Errno); !isErrno || !b.mayPerform(&r.file) {
		return false
	}
	if r.file.OnlyReads() && err != syscall.ENOENT {
		return false // the kernel can open nearly every file for reading, so it gets its try
	}
	// The broker may lack a right in /proc that the task has.
	return err != syscall.EACCES && err != syscall.EPERM || b.isBrokerOnly(&r.file)
}

// answer closes r's targets first. One may be the very file that the command has open, and
// a lock on that must not outlive the command's close.
func (b *Files) answer(r *request, a notify.Answer) {
	r.close()
	b.listener.Answer(r.ID, a)
}

// referWith has the supervisor look for a denial in r, and then give an answer.
func (b *Files) referWith(r *request, answer notify.Answer) {
	b.refer(Referral{Call: *r.Call, Answer: answer, Decided: true})
}

// forbid refuses r in the filter's place.
func (b *Files) forbid(r *request) {
	b.refer(Referral{Call: *r.Call, Answer: notify.Result(syscall.EPERM), Decided: true, Forbidden: true})
}

// refer does not wait, even if the calling program is stopped and the socket is full.
// If the supervisor has gone, the helper is about to end.
func (b *Files) refer(r Referral) {
	if r.Send(b.referrals, -1, syscall.MSG_DONTWAIT) == syscall.EAGAIN {
		go r.Send(b.referrals, -1, 0) //nolint:errcheck // See above.
	}
}
