//go:build linux && (amd64 || arm64)

package linux

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/denial"
	"github.com/sandexec/sandexec/internal/proxy"
	"github.com/sandexec/sandexec/internal/refuse"
	"github.com/sandexec/sandexec/launch"
	"github.com/sandexec/sandexec/linux/internal/filter"
	"github.com/sandexec/sandexec/linux/internal/kin"
	"github.com/sandexec/sandexec/linux/internal/placeholder"
	"github.com/sandexec/sandexec/linux/internal/recipe"
	"github.com/sandexec/sandexec/linux/internal/supervisor"
	"github.com/sandexec/sandexec/linux/internal/wire"
	"github.com/sandexec/sandexec/profile"
)

func (a *attempt) open(ctx context.Context, oneShot bool) (s *sandbox, err error) {
	s = &sandbox{oneShot: oneShot, cgroup: a.plan.Cgroup, commands: map[*os.Process]int{}, gone: make(chan struct{})}
	if a, s.temp, err = a.withTemp(); err == nil {
		s.report, s.weakLandlock = a.Report, a.WeakLandlock
		err = s.build(ctx, a)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	if !a.Bare {
		namespacesWork.Store(true)
	}
	if paths := s.placeholders.Paths(); paths != nil {
		s.report.Notes = append(slices.Clip(s.report.Notes), fmt.Sprintf("empty directories stand in for %q until the sandbox ends", paths))
		if s.misleadsGo = misleadsGo(paths); s.misleadsGo {
			s.report.Notes = append(s.report.Notes, "outside a repository GOFLAGS has -buildvcs=false, since the go command would take the empty .git for a repository")
		}
	}
	return s, nil
}

func (s *sandbox) build(ctx context.Context, a *attempt) (err error) {
	var pipe [2]int // os.Pipe's would not block
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return systemError(os.NewSyscallError("pipe2", err))
	}
	theirLifeline := os.NewFile(uintptr(pipe[0]), "lifeline")
	defer theirLifeline.Close()
	s.lifeline = os.NewFile(uintptr(pipe[1]), "lifeline")
	if err := s.startHelper(ctx, a, theirLifeline); err != nil {
		return err
	}

	// What follows overlaps with the start of the helper's runtime.
	scratch, err := s.prepare(a)
	defer closeAll(scratch)
	if err != nil {
		return err
	}
	if s.placeholders, err = placeholder.Hold(ctx, a.Layout.Anchors); err != nil {
		return refuse.Start(err, "create that path, or make its directory writable")
	}
	setup, doors := a.setup(a.Layout.Without(s.placeholders.Impossible), s), a.doors()
	for _, at := range doors {
		setup.Sockets = append(setup.Sockets, familyOf(at))
	}
	if s.init, err = s.ask(ctx, a, setup, scratch); err != nil {
		return err
	}
	received := s.control.received
	if len(received) < len(doors) {
		closeAll(received)
		return systemError(fmt.Errorf("receive the proxy's sockets: %w", unix.EMFILE))
	}
	return cmp.Or(s.openDoors(a, doors, received), s.supervise(a, received[len(doors):], pipe[0]))
}

func (s *sandbox) startHelper(ctx context.Context, a *attempt, lifeline *os.File) (err error) {
	var theirs *os.File
	if s.control, theirs, err = newControl(); err != nil {
		return systemError(err)
	}
	s.control.helper, err = a.startHelper(theirs, lifeline)
	_ = theirs.Close()
	if err != nil {
		return helperError(a.engine, err)
	}
	if a.engine != Bubblewrap {
		return nil
	}

	namespace, err := userNamespace(ctx, a.bwrap)
	if err != nil {
		return err
	}
	defer namespace.Close()
	successor, err := s.ask(ctx, a, &wire.Setup{Join: a.namespaces()}, []int{int(namespace.Fd())})
	end(s.control.helper)
	s.control.helper = successor
	return err
}

// prepare does what only a process outside the sandbox can. It may return a
// scratch file system.
func (s *sandbox) prepare(a *attempt) (scratch []int, err error) {
	if missing := a.Needs &^ probeMeans(s.control.helper, a.Needs); missing != 0 {
		return nil, missingMeans(missing)
	}
	if a.Bare {
		s.mark = kin.NewMark(random())
		if a.Broker.Files {
			s.sharedMemory = fmt.Sprintf("%s/sandexec%016x", wire.SharedMemory, random())
		}
		s.proxy, err = proxy.OnHost(a.plan.profile)
		return nil, err
	}
	if a.Host.MapsAll() {
		if err := mapAll(s.control.helper.Pid, a.Host); err != nil {
			return nil, &lack{fmt.Errorf("%s: %w", wire.StepMapIDs, err), allowNamespaces}
		}
	}
	if !a.Host.ShutsMasks() {
		return nil, nil
	}
	fd, err := shutScratch(a.Host.SpareGID)
	if err != nil {
		if err = fmt.Errorf("make the scratch file system: %w", err); isAny(err, syscall.EPERM, syscall.EACCES) {
			return nil, &lack{err, allowNewMounts}
		}
		return nil, systemError(err)
	}
	return []int{fd}, nil
}

// ask has the helper carry out setup, and returns the process that this made.
func (s *sandbox) ask(ctx context.Context, a *attempt, setup *wire.Setup, fds []int) (*os.Process, error) {
	process, failure, err := s.control.call(setup, fds, ctx.Err)
	switch {
	case isAny(err, syscall.EPIPE, syscall.ECONNRESET):
		err = refuse.Unavailable(launch.StageStart, fmt.Errorf("the helper %s ended before it had built the sandbox", a.plan.HelperPath),
			"the program must not be setuid, and HelperPath must be a sandexec tool of this version")
	case err != nil && errors.Is(err, ctx.Err()):
	case err != nil:
		err = systemError(fmt.Errorf("talk to the helper: %w", err))
	case failure == nil:
	case failure.Step == wire.StepListen && isAny(failure, syscall.EBUSY, syscall.EINVAL, syscall.EPERM, syscall.EACCES, syscall.ENOSYS):
		err = missingMeans(recipe.Supervision)
	default:
		err = setupError(failure)
	}
	if err != nil {
		closeAll(s.control.received)
	}
	return process, err
}

// supervise serves the listener, if the helper has sent one.
func (s *sandbox) supervise(a *attempt, received []int, lifeline int) error {
	witness := a.Report.Witnessed != nil
	if witness && (len(received) == 0 || !s.oneShot && !supervisor.CanTag()) {
		witness = false
		s.report.LoseWitness(errors.New("it could not be installed, as under another seccomp supervisor"))
	}
	c := supervisor.Config{
		Profile: a.Report.Profile, Refusals: a.refusals(), Withheld: filter.Programs(a.Withheld, runtime.GOARCH), Shared: !s.oneShot,
		Witness: witness, Placeholders: s.placeholders.Paths(),
		Reads: slices.Contains(a.Report.Witnessed, denial.Read), HostSockets: !slices.Contains(a.Report.Enforced, profile.HostSockets),
		Remit: a.Remit, Reachable: s.reachable(a), Root: a.Host.Root, KillableWait: a.Host.KillableWait, Mark: s.mark,
	}
	if len(received) == 0 && !a.Broker.Wanted() {
		return nil
	}
	fds, err := supervisorDescriptors(a, received, lifeline)
	if err != nil {
		closeAll(received)
		return systemError(fmt.Errorf("start the supervisor: %w", err))
	}
	if a.Broker.Wanted() {
		s.unwatch = s.watchHelper()
	}
	s.supervisor = supervisor.Start(fds, c)
	return nil
}

// supervisorDescriptors sorts those that the helper has sent: see [wire.Setup].
func supervisorDescriptors(a *attempt, received []int, lifeline int) (fds supervisor.Descriptors, err error) {
	fds = supervisor.Descriptors{Listener: -1, Referrals: -1, Jobs: -1, Lifeline: -1}
	expected := []*int{&fds.Listener}
	if a.Broker.Files {
		expected = append(expected, &fds.Referrals)
	}
	if a.Broker.Sockets {
		expected = append(expected, &fds.Jobs)
	}
	if len(received) < len(expected) {
		return fds, unix.EMFILE // the kernel drops those that do not fit
	}
	for i, fd := range expected {
		*fd = received[i]
	}
	if a.Bare && !a.Broker.Files {
		fds.Lifeline, err = unix.FcntlInt(uintptr(lifeline), unix.F_DUPFD_CLOEXEC, 0)
	}
	return fds, err
}

// setup returns the message that has a helper build the sandbox.
func (a *attempt) setup(tree wire.Tree, sb *sandbox) *wire.Setup {
	s := &wire.Setup{
		NewNetwork: a.PrivateNetwork && a.namespaces().Namespaces&unix.CLONE_NEWNET == 0, Loopback: a.PrivateNetwork,
		OneShot: sb.oneShot, Mark: uint64(sb.mark), Tree: tree, Landlock: a.Layers(sb.oneShot), Broker: a.Broker,
		CommandCaps: a.CommandCaps, HelperCaps: a.HelperCaps, Cookie: random(), NotifierFlags: notifierFlags(a.Host),
	}
	s.Broker.Processors = unrationedProcessors()
	if sb.sharedMemory != "" {
		s.Broker.Policy.SharedMemory = sb.sharedMemory
		s.Broker.Policy.Regions = append(slices.Clip(s.Broker.Policy.Regions), wire.Region{Path: sb.sharedMemory, Writer: wire.BrokerWrites})
	}
	for _, f := range a.plan.Filters {
		s.CommandFilters = append(s.CommandFilters, string(f))
	}
	if !a.Bare && !a.Host.MapsAll() {
		s.UIDMap = fmt.Sprintf("%d %[1]d 1", os.Geteuid())
		s.GIDMap = fmt.Sprintf("%d %[1]d 1", os.Getegid())
	}
	prologue, unwatched := filter.Prologue(runtime.GOARCH, s.Cookie), filter.Programs(a.Unwatched, runtime.GOARCH)
	if !a.Broker.Wanted() {
		s.Filter = prologue + filter.Join(a.refusals(), filter.Programs(a.Withheld, runtime.GOARCH), unwatched)
	}
	if a.Watches != nil || a.Broker.Wanted() {
		watched := filter.Notifying(filter.Programs(slices.Concat(a.Withheld, a.Watches), runtime.GOARCH))
		if a.Broker.Files { // the broker makes those calls itself, but none that is refused
			watched = filter.Exempting(watched, s.Cookie)
		}
		s.Notifier = prologue + filter.Join(unwatched, filter.Notifying(a.refusals()), watched, filter.Program(filter.NoListener, runtime.GOARCH))
	}
	if a.OthersUnseen {
		s.OtherUsersFilter = filter.Program(filter.NoOpenat2, runtime.GOARCH)
	}
	return s
}

func (a *attempt) refusals() string {
	return filter.Programs(append([]filter.Name{filter.Base}, a.Filters...), runtime.GOARCH)
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}

func random() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // it never fails
	return binary.NativeEndian.Uint64(b[:])
}
