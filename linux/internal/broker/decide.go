//go:build linux && (amd64 || arm64)

package broker

import (
	"path"
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/filecall"
	"github.com/sandexec/sandexec/linux/internal/notify"
	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/text"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// serveFileCall disposes of r, unless it returns an error.
//
// A target may be renamed between the check and the call, but it cannot end up at a guarded
// path such as .git. The broker never renames such a path or a directory above it, and Landlock
// keeps commands from doing so.
func (b *Files) serveFileCall(r *request) error {
	c := &r.file
	if err := b.finder.Task.ReadOpenHow(c); err != nil {
		return err
	}
	if c.OpensWith(sys.OPath) {
		b.leaveToKernel(r)
		return nil
	}
	if b.threads.Setup.Broker.Root && setsID(c) {
		b.forbid(r)
		return nil
	}
	args, err := b.copyArguments(c)
	if err != nil {
		return err
	}
	if r.name, err = b.readName(c.At); err != nil {
		return err
	}
	r.name.Resolve, r.name.Creates = c.Resolve, c.OpensWith(syscall.O_CREAT)
	if b.createAtOnce(r, args.how) {
		return nil
	}
	if err := b.findTargets(r); err != nil {
		if b.isPlainlyMissing(r, err) {
			b.answerMissing(r)
			return nil
		}
		return err
	}

	allowed, writer := b.judge(r)
	switch {
	case b.isOwnTerminal(r):
		return b.openTerminal(r)
	case !allowed && c.ChangesMetadata() && !b.Metadata && writer == wire.BrokerWrites && r.at.File >= 0:
		// A guarded path that the host has made since the sandbox was built has no read-only
		// mount, and Landlock does not check metadata. So give the error that the mount would.
		b.referWith(r, notify.Result(syscall.EROFS))
	case !allowed:
		b.refer(Referral{Call: *r.Call})
	case b.mustPerform(r, writer):
		return b.perform(r, &args)
	case b.mayMoveSocket(r):
		b.refer(Referral{Call: *r.Call})
	default:
		b.leaveToKernel(r)
	}
	return nil
}

// leaveToKernel lets r continue, unless only the broker may make it. In that case the
// supervisor refuses it.
func (b *Files) leaveToKernel(r *request) {
	if b.isBrokerOnly(&r.file) {
		b.refer(Referral{Call: *r.Call})
		return
	}
	b.answer(r, notify.Continue)
}

// setsID reports whether c asks for a setuid or setgid mode.
func setsID(c *filecall.Call) bool {
	hasMode := c.Op == filecall.Chmod || c.Op == filecall.Mknod || c.OpensWith(syscall.O_CREAT) || c.OpensWith(sys.OTmpfile&^syscall.O_DIRECTORY)
	return hasMode && c.Rest[0]&(syscall.S_ISUID|syscall.S_ISGID) != 0
}

// isBrokerOnly reports whether only the broker may make c, because nothing else would hold it
// to the writable paths. Such a call must never continue.
func (b *Files) isBrokerOnly(c *filecall.Call) bool {
	// An open that asks for neither kind of write access can still truncate.
	mode := c.Flags & syscall.O_ACCMODE
	truncates := c.Op == filecall.Truncate || c.OpensWith(syscall.O_TRUNC) && mode != syscall.O_WRONLY && mode != syscall.O_RDWR
	return b.Metadata && c.ChangesMetadata() || b.Truncation && truncates
}

// mayPerform reports whether the broker ever makes this kind of call. Other kinds are watched
// only so that denials can be recorded.
func (b *Files) mayPerform(c *filecall.Call) bool {
	switch {
	case c.ChangesMetadata():
		return b.Metadata
	case c.OnlyReads():
		return c.Op == filecall.Open && b.Reads && !c.OpensWith(syscall.O_DIRECTORY)
	}
	return true
}

// mustPerform reports whether the kernel would refuse r, which the profile allows.
func (b *Files) mustPerform(r *request, writer wire.Writer) bool {
	c := &r.file
	isDevice := r.at.Is(syscall.S_IFCHR) || r.at.Is(syscall.S_IFBLK)
	switch {
	case writer == wire.NoWriter, !b.mayPerform(c):
		return false
	case c.Op == filecall.Open && isDevice, c.OnlyReads() && r.at.Is(syscall.S_IFDIR):
		return false
	case writer == wire.BrokerWrites, b.isBrokerOnly(c):
		return true
	case writer != wire.BrokerCreates:
		return false
	}
	// A name that exists now may have been removed by the time that the kernel looks.
	creates := c.OpensWith(syscall.O_CREAT) && r.at.Dir >= 0 && !r.at.Is(syscall.S_IFIFO)
	return creates || c.Op == filecall.Mknod || c.HasTwoPaths()
}

// findTargets fills in r.at, and r.to if the call has a second path.
func (b *Files) findTargets(r *request) (err error) {
	c := &r.file
	name := r.name
	if name.Text == "" && !c.TakesEmptyName() {
		return syscall.ENOENT
	}
	if r.at, err = b.finder.Find(name, c.Lookup()); err != nil {
		return err
	}
	if c.Lookup() != filecall.ParentOnly && r.at.File < 0 && !name.Creates {
		return syscall.ENOENT
	}
	if !c.HasTwoPaths() {
		return nil
	}
	if err = b.findSecondTarget(r); err != nil && c.Op == filecall.Rename {
		// The kernel would have searched the first directory before it came to the second.
		if _, firstErr := sys.Stat(r.at.Dir, ".", 0); firstErr != nil {
			return firstErr
		}
	}
	return err
}

func (b *Files) findSecondTarget(r *request) error {
	name, err := b.readName(r.file.To)
	if err != nil {
		return err
	}
	if name.Text == "" {
		return syscall.ENOENT
	}
	r.to, err = b.finder.Find(name, filecall.ParentOnly)
	return err
}

// isPlainlyMissing reports whether err is for a name that is missing where the profile
// allows the call, so that there is no denial for the supervisor to find.
func (b *Files) isPlainlyMissing(r *request, err error) bool {
	if err != syscall.ENOENT || r.at.Path == "" || r.file.HasTwoPaths() && r.to.Path == "" {
		return false
	}
	allowed, _ := b.judge(r)
	return allowed && !text.HasPrefix(r.at.Path, "/dev/") // the host may have a device there
}

func (b *Files) answerMissing(r *request) {
	if b.mayPerform(&r.file) {
		b.answer(r, notify.Result(syscall.ENOENT))
	} else {
		b.leaveToKernel(r)
	}
}

// judge reports whether the profile allows r, and who is to make the call.
func (b *Files) judge(r *request) (allowed bool, writer wire.Writer) {
	c := &r.file
	if isNameless(r) {
		// No rule covers it. Its mode and times are the command's own affair.
		if c.ChangesMetadata() {
			return true, wire.Kernel
		}
		return c.Op == filecall.Open, wire.NoWriter
	}
	at := b.verdictOn(&r.at)
	switch {
	case c.OnlyReads() && !at.writable:
		return at.readable, wire.NoWriter
	case c.Op == filecall.Unlink, c.Op == filecall.Rename, c.Op == filecall.Symlink:
		allowed = at.removable // a link could stand in for a directory that must stay in place
	default:
		allowed = at.writable
	}
	if r.to.Path == "" {
		return allowed, at.writer
	}
	to := b.policy.judge(r.to.Path)
	if at.writer == wire.NoWriter || to.writer == wire.NoWriter {
		return allowed && to.removable, wire.NoWriter
	}
	return allowed && to.removable, max(at.writer, to.writer)
}

// isNameless reports whether r acts on a pipe or a socket, or on the metadata of a file
// that has lost its last name.
func isNameless(r *request) bool {
	if !path.IsAbs(r.at.Path) {
		return text.HasPrefix(r.at.Path, "pipe:") || text.HasPrefix(r.at.Path, "socket:")
	}
	return r.file.ChangesMetadata() && r.at.Dir < 0 && r.at.File >= 0 && r.at.Stat.Nlink == 0 && text.HasSuffix(r.at.Path, filecall.DeletedSuffix)
}

func (b *Files) verdictOn(t *filecall.Target) verdict {
	if !path.IsAbs(t.Path) {
		return verdict{}
	}
	v := b.policy.judge(t.Path)
	if t.Dir >= 0 || !text.HasSuffix(t.Path, filecall.DeletedSuffix) {
		return v
	}
	// The file has either lost its name or has one that ends so. Both must be allowed.
	former := b.policy.judge(path.Clean(t.Path[:len(t.Path)-len(filecall.DeletedSuffix)]))
	v.readable, v.writable = v.readable && former.readable, v.writable && former.writable
	return v
}

// serveBind refuses a socket at a guarded name, where Landlock would allow one. The
// broker cannot bind in the command's place, since the socket would get another address.
// A command that races this check gains only the name: a socket holds nothing.
func (b *Files) serveBind(r *request) error {
	const maxAddress = 128
	address, err := b.finder.Task.Read(r.Args[1], uint64(min(uint32(r.Args[2]), maxAddress)))
	if err != nil {
		return err
	}
	if name := filecall.SocketPath(address); name != "" {
		if r.at, err = b.finder.Find(filecall.Name{Dir: sys.AtFDCWD, Text: name}, filecall.ParentOnly); err != nil {
			return err
		}
		if v := b.policy.judge(r.at.Path); v.writer == wire.BrokerWrites && !v.removable {
			return syscall.EACCES
		}
		b.boundSocket = true
	}
	b.refer(Referral{Call: *r.Call})
	return nil
}

// mayMoveSocket reports whether the supervisor must see r, a call that is about to be
// made. It knows the commands' own sockets by their paths, which a rename changes.
func (b *Files) mayMoveSocket(r *request) bool {
	if r.file.Op != filecall.Rename || !b.boundSocket {
		return false
	}
	st, err := sys.Stat(r.at.Dir, r.at.Name, syscall.O_NOFOLLOW)
	return err == nil && st.Mode&syscall.S_IFMT != syscall.S_IFREG
}
