//go:build linux && (amd64 || arm64)

package broker

import (
	"slices"
	"strconv"
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/filecall"
	"github.com/sandexec/sandexec/linux/internal/notify"
	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// createAtOnce is the short way for the commonest call: an open that makes a new file by a
// path with no link. One system call then walks and creates. It reports false, having done
// nothing, if r is any other call.
func (b *Files) createAtOnce(r *request, how sys.OpenHow) (done bool) {
	if !r.name.Creates || b.lastExisted && how.Flags&syscall.O_EXCL == 0 { // it would most likely fail
		return false
	}
	target, err := b.finder.FindUnwalked(r.name)
	if err != nil {
		return false
	}
	defer target.Close()
	if v := b.policy.judge(target.Path); !v.writable || v.writer < wire.BrokerCreates || b.takeUmask() != nil || !b.listener.Waiting(r.ID) {
		return false
	}
	fd, err := sys.Open(target.Dir, target.Name, sys.OpenHow{Flags: how.Flags | syscall.O_EXCL, Mode: how.Mode, Resolve: sys.ResolveNoSymlinks})
	if err != nil {
		return false
	}
	if r.name.Dir != sys.AtFDCWD {
		target.Close() // see [Files.answer]
	}
	b.answerCreate(r, fd, target.Path)
	return true
}

// open opens r's target and answers the call, unless it returns an error.
func (b *Files) open(r *request, args *arguments) error {
	c, how := &r.file, args.how
	if r.name.Creates {
		b.lastExisted = r.at.File >= 0
	}
	switch {
	case r.at.File < 0:
		// With O_EXCL this cannot open, and so wait for, a file that appears meanwhile.
		how.Flags |= syscall.O_EXCL
		return b.create(r, how)
	case c.OpensWith(syscall.O_DIRECTORY) && !r.at.Is(syscall.S_IFDIR):
		return syscall.ENOTDIR
	case c.OpensWith(sys.OTmpfile):
		return b.createUnnamed(r, how)
	case r.at.Is(syscall.S_IFDIR):
		return syscall.EISDIR
	case r.at.Is(syscall.S_IFLNK):
		return syscall.ELOOP
	case isInProc(r.at.File):
		return filecall.ErrUnknown
	}
	return b.openExisting(r, how)
}

// isInProc reports whether fd is on procfs. If that is mounted under a writable
// path, a command could otherwise have the broker open the helper's own memory.
func isInProc(fd int) bool {
	var fs syscall.Statfs_t
	return syscall.Fstatfs(fd, &fs) == nil && fs.Type == sys.ProcSuperMagic
}

func (b *Files) create(r *request, how sys.OpenHow) error {
	if err := b.takeUmask(); err != nil {
		return err
	}
	if !b.listener.Waiting(r.ID) {
		return nil
	}
	fd, err := sys.Open(r.at.Dir, r.at.Name, how)
	if err == syscall.EEXIST && !r.file.OpensWith(syscall.O_EXCL) {
		b.queue.Push(r.Call) // another process was quicker, so the call starts again
		return nil
	}
	if err != nil {
		b.answer(r, notify.Result(err))
		return nil
	}
	b.answerCreate(r, fd, r.at.Path)
	return nil
}

// createUnnamed is for O_TMPFILE. It makes no name, so Landlock checks it as an open.
func (b *Files) createUnnamed(r *request, how sys.OpenHow) error {
	if err := b.takeUmask(); err != nil {
		return err
	}
	fd, err := b.openConfined(r, openRequest{dir: r.at.File, name: ".", how: how})
	b.answer(r, moveFile(b.listener, r.ID, fd, how.Flags, err))
	return nil
}

// openConfined has the opener thread make an open that does not wait.
func (b *Files) openConfined(r *request, open openRequest) (fd int, err error) {
	if b.opener == nil {
		if b.opener, err = b.threads.startOpener(); err != nil {
			return -1, err
		}
	}
	if !b.listener.Waiting(r.ID) {
		return -1, syscall.ESRCH
	}
	b.queue.EndBurst()
	open.as = r.as
	return b.opener.open(open)
}

// answerCreate answers r with the new file fd, whose path is given. The kernel makes no file
// for a process that has no descriptor to spare, so then the file is removed again: one such
// as git's index.lock would be in everybody's way.
func (b *Files) answerCreate(r *request, fd int, path string) {
	answer := b.listener.MoveFile(r.ID, fd, r.file.Flags)
	if answer == notify.Result(syscall.EMFILE) {
		made, err := b.finder.Find(r.name, filecall.Follow)
		if err == nil && made.Path == path {
			_ = change(&filecall.Call{Op: filecall.Unlink}, &made, nil, nil) // the open has failed either way
		}
		made.Close()
	}
	b.answer(r, answer)
}

// moveFile returns the answer to an open whose result is fd or err.
func moveFile(l notify.Listener, id uint64, fd int, flags uint64, err error) notify.Answer {
	if err != nil {
		return notify.Result(err)
	}
	return l.MoveFile(id, fd, flags)
}

// openExisting first opens the file in a way that cannot wait, which nearly always works.
func (b *Files) openExisting(r *request, how sys.OpenHow) error {
	how.Flags |= syscall.O_NOCTTY
	again := sys.OpenHow{Flags: how.Flags &^ (syscall.O_CREAT | syscall.O_NOFOLLOW)}
	mayWait, isPipe := how.Flags&syscall.O_NONBLOCK == 0, r.at.Is(syscall.S_IFIFO)
	if mayWait && isPipe && how.Flags&syscall.O_ACCMODE == syscall.O_RDONLY {
		return b.wait(r, &waitingCall{how: again})
	}

	if how.Flags&syscall.O_TRUNC != 0 && r.at.Stat.Size > 0 && hasNoFreeDescriptor(&b.finder.Task) {
		return syscall.EMFILE // before the content is lost, as in the kernel
	}

	attempt := openRequest{dir: sys.AtFDCWD, name: strconv.Itoa(r.at.File), how: again}
	if b.mayBeProtected(r) {
		how.Flags |= syscall.O_NOFOLLOW
		attempt.dir, attempt.name, attempt.how = r.at.Dir, r.at.Name, how
		if err := b.takeUmask(); err != nil {
			return err
		}
	}
	attempt.how.Flags |= syscall.O_NONBLOCK
	fd, err := b.openConfined(r, attempt)
	if mayWait && (err == syscall.EWOULDBLOCK || err == syscall.ENXIO && isPipe) {
		return b.wait(r, &waitingCall{how: again})
	}
	if err == syscall.EACCES && r.at.Dir < 0 {
		return filecall.ErrUnknown // Landlock may still let the command open its own output again
	}
	if mayWait && err == nil {
		if err = syscall.SetNonblock(fd, false); err != nil {
			sys.Close(fd)
		}
	}
	b.answer(r, moveFile(b.listener, r.ID, fd, how.Flags, err))
	return nil
}

func hasNoFreeDescriptor(task *filecall.Task) bool {
	limit, err := task.SoftLimit("Max open files")
	if err != nil || limit == 0 {
		return err == nil
	}
	if _, err := task.Stat("fd/" + strconv.FormatUint(limit-1, 10)); err != nil {
		return false
	}
	descriptors, _ := task.List("fd") // without the list, the open is tried
	return uint64(len(slices.DeleteFunc(descriptors, func(fd int) bool { return uint64(fd) >= limit }))) == limit
}

// mayBeProtected reports whether the sysctls fs.protected_regular and protected_fifos may
// forbid r, an open with O_CREAT of another user's file in a sticky directory. The kernel
// applies them only to an open by name.
func (b *Files) mayBeProtected(r *request) bool {
	if !r.file.OpensWith(syscall.O_CREAT) || r.at.Dir < 0 || r.at.Stat.Uid == b.thread.now.UID {
		return false
	}
	var dir syscall.Stat_t
	return syscall.Fstat(r.at.Dir, &dir) == nil && dir.Mode&syscall.S_ISVTX != 0
}
