//go:build linux && (amd64 || arm64)

package helper

import (
	"slices"
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

const (
	stepFilter wire.Step = "load the seccomp filter"
	stepFiles  wire.Step = "pass descriptors"
)

// spawn starts a command, closes fds, and returns the command's pid.
func (s *sandbox) spawn(req *wire.Spawn, fds []int) (int, error) {
	held := descriptors(fds)
	defer held.close()
	if err := s.verify(); err != nil {
		return 0, err
	}
	c := &command{
		Spawn: req, rulesets: [...]int{s.reads, -1}, openFiles: s.openFiles, filters: s.filters,
		path: cstring(req.Path), dir: cstring(req.Dir), args: cstrings(req.Args), env: cstrings(req.Env),
	}
	if err := c.arrangeFiles(&held, s.nullIn, s.nullOut); err != nil {
		return 0, fail(stepFiles, "", err)
	}
	if c.locks = (syscall.Rlimit{Cur: req.Tag, Max: ^uint64(0)}); s.Mark|req.Mark != 0 {
		c.locks = syscall.Rlimit{Cur: max(req.Tag, 1), Max: s.Mark | req.Mark}
	}
	if req.Filter != "" {
		c.filters = append([]syscall.SockFprog{program(req.Filter)}, s.filters...)
	}
	if err := c.lowerLimits(); err != nil {
		return 0, fail(commandSteps[inInherit], "", err)
	}
	layer := s.Landlock.Own
	if req.SetIDs && req.UID != 0 && s.OtherUsersFilter != "" {
		c.filters = append([]syscall.SockFprog{program(s.OtherUsersFilter)}, c.filters...)
		layer.Grants = slices.Clone(layer.Grants)
		for i := range layer.Grants {
			layer.Grants[i].Access |= layer.Grants[i].ForOtherUsers
		}
	}
	if layer.Handled != 0 {
		own, err := held.add(newRuleset(&layer))
		if err != nil {
			return 0, err
		}
		c.rulesets[1] = own
		if err := grantOutputs(own, c.files, s.Landlock.WriteFile); err != nil {
			return 0, fail(wire.StepLandlock, "", err)
		}
	}
	if s.Broker.Files {
		c.cookie = sys.Cookie
	}
	if s.Broker.Files && req.SetIDs {
		s.brokers.files.ExpectOtherUsers()
	}
	return s.start(c)
}

// start forks c, and returns once it has made its exec or failed. That can take long,
// so this thread does not sleep in a vfork, but goes on serving the other commands' calls.
func (s *sandbox) start(c *command) (int, error) {
	var pipe [2]int
	if err := syscall.Pipe2(pipe[:], syscall.O_CLOEXEC); err != nil {
		return 0, fail(wire.StepFork, "", err)
	}
	defer sys.Close(pipe[0])
	// Only the command keeps this end, which its own descriptors must not overwrite.
	alive, err := duplicate(pipe[1], len(c.files))
	sys.Close(pipe[1])
	if err != nil {
		return 0, fail(wire.StepFork, "", err)
	}
	starting = c
	pid, err := fork(0, commandStack.top(), runCommand)
	sys.Close(alive)
	if err != nil {
		return 0, err
	}
	serveErr := s.serveFilesUntil(pipe[0])
	_, _ = syscall.Read(pipe[0], []byte{0}) // only its end can come, since signals are blocked
	if serveErr != nil {
		return pid, fail(stepBroker, "", serveErr)
	}
	return pid, fail(commandSteps[c.step], "", check(c.errno))
}

// lowerLimits works out the command's limits, none above what it would inherit.
func (c *command) lowerLimits() error {
	if err := lower(&c.fileSize, syscall.RLIMIT_FSIZE, c.FileSize); err != nil {
		return err
	}
	return lower(&c.cpu, syscall.RLIMIT_CPU, c.CPUSeconds)
}

func lower(limit *syscall.Rlimit, resource int, to uint64) (err error) {
	if to != 0 {
		err = syscall.Getrlimit(resource, limit)
		limit.Cur, limit.Max = min(limit.Cur, to), min(limit.Max, to)
	}
	return err
}

func (s *sandbox) openNull() (err error) {
	if s.nullIn, err = syscall.Open("/dev/null", syscall.O_RDONLY|syscall.O_CLOEXEC, 0); err == nil {
		s.nullOut, err = syscall.Open("/dev/null", syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
	}
	return err
}

// arrangeFiles finds the source of each of the command's descriptors, and lifts
// it above them all, so that none is overwritten before it has been copied.
func (c *command) arrangeFiles(held *descriptors, nullIn, nullOut int) (err error) {
	given := *held
	take := func() (fd int, err error) {
		if len(given) == 0 {
			return -1, syscall.EMFILE // the kernel drops those that do not fit
		}
		fd, given = given[0], given[1:]
		return fd, nil
	}
	for i, present := range c.Files {
		fd := -1
		switch {
		case present:
			fd, err = take()
		case i == 0:
			fd = nullIn
		case i <= 2:
			fd = nullOut
		}
		if err == nil && fd >= 0 && fd < len(c.Files) {
			fd, err = held.add(duplicate(fd, len(c.Files)))
		}
		if err != nil {
			return err
		}
		c.files = append(c.files, fd)
	}
	if c.Foreground {
		c.terminal, err = take()
	}
	if err == nil && c.Cgroup {
		c.cgroup, err = take()
	}
	return err
}

// descriptors are closed together.
type descriptors []int

func (d *descriptors) add(fd int, err error) (int, error) {
	if err == nil {
		*d = append(*d, fd)
	}
	return fd, err
}

func (d *descriptors) close() {
	for _, fd := range *d {
		sys.Close(fd)
	}
}

func duplicate(fd, lowest int) (int, error) {
	return result(syscall.RawSyscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_DUPFD_CLOEXEC, uintptr(lowest)))
}

func cstrings(list []string) **byte {
	size := len(list)
	for _, s := range list {
		size += len(s)
	}
	// In one piece: in a new process, each size of allocation costs a page fault.
	array, text := make([]*byte, len(list)+1), make([]byte, size)
	for i, s := range list {
		array[i], text = &text[0], text[copy(text, s)+1:]
	}
	return &array[0]
}
