//go:build linux && (amd64 || arm64)

package supervisor

import (
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/linux/internal/filecall"
	"github.com/sandexec/sandexec/profile"
)

// judgeFiles is for a call on files, whose first path is given.
func (w *witness) judgeFiles(c *filecall.Call, first filecall.Name) ([]finding, error) {
	if !c.HasTwoPaths() {
		return w.judgeOne(c, first), nil
	}
	second, err := w.Task.ReadName(c.To)
	switch {
	case err != nil || second.Text == "":
		return nil, err
	case c.Op == filecall.Rename:
		return w.judgeRename(c.Flags, first, second), nil
	}
	findings := w.judgeOne(&filecall.Call{Op: filecall.Mknod}, second)
	if findings != nil && first.Text != "" {
		if old, ok := w.resolve(first, c.Lookup() == filecall.Follow); !ok || old.missing {
			return nil, nil
		}
	}
	return findings, nil
}

// accessOf returns what the profile must allow for c.
func accessOf(c *filecall.Call) profile.Op {
	switch {
	case c.OnlyReads():
		return profile.OpRead
	case c.Op == filecall.Unlink:
		return profile.OpRemove
	}
	return profile.OpWrite
}

func (w *witness) judgeOne(c *filecall.Call, n filecall.Name) []finding {
	op := accessOf(c)
	if n.Text == "" && !c.TakesEmptyName() || c.OpensWith(unix.O_PATH) || op == profile.OpRead && !w.Reads {
		return nil
	}
	if _, allowed := w.plainlyAllowed(op, n, c.Lookup()); allowed {
		return nil
	}
	f, ok := w.resolve(n, c.Lookup() == filecall.Follow)
	if !ok || f.descriptor || !w.wouldWork(c, &f) {
		return nil
	}
	switch {
	case c.Op == filecall.Open && !f.missing && !w.isPlaceholder(&f) && c.Flags&(unix.O_ACCMODE|unix.O_TRUNC) == 0:
		op = profile.OpRead // there is nothing to create
	case f.is(unix.S_IFLNK):
		op = profile.OpRemove // a link cannot be granted without its directory
	}
	findings := w.refused(op, f.path)
	switch {
	case findings != nil:
		return findings
	case f.hiddenLink != "":
		return w.judgeHiddenLink(f.hiddenLink)
	case op == profile.OpRead && strings.HasPrefix(f.path, "/dev/") && unix.Faccessat(w.Finder.Root, "."+f.path, unix.F_OK, 0) != nil:
		return w.found(profile.OpWrite, f.path) // a device is granted whole
	}
	return nil
}

// judgeHiddenLink is for a call whose target is allowed, but not the way there.
func (w *witness) judgeHiddenLink(link string) []finding {
	findings := w.found(profile.OpRead, path.Dir(link))
	findings[0].target = link
	return findings
}

func (w *witness) judgeRename(flags uint64, from, to filecall.Name) []finding {
	fromPath, fromAllowed := w.plainlyAllowed(profile.OpRemove, from, filecall.ParentOnly)
	toPath, toAllowed := w.plainlyAllowed(profile.OpRemove, to, filecall.ParentOnly)
	if fromAllowed && toAllowed {
		w.own.rename(fromPath, toPath)
		return nil
	}
	from.Text, to.Text = strings.TrimRight(from.Text, "/"), strings.TrimRight(to.Text, "/")
	old, oldOK := w.resolve(from, false)
	next, nextOK := w.resolve(to, false)
	vacant := next.missing || w.isPlaceholder(&next)
	switch {
	case !oldOK || !nextOK || from.Text == "" || old.missing || w.isPlaceholder(&old) || old.path == next.path:
		return nil
	case flags&unix.RENAME_NOREPLACE != 0 && !vacant, flags&unix.RENAME_EXCHANGE != 0 && vacant:
		return nil
	case flags&unix.RENAME_EXCHANGE == 0 && !vacant && !replaces(&old, &next):
		return nil
	case !w.mayRemove(&old) || !w.mayChange(path.Dir(next.path)):
		return nil
	case vacant:
		return slices.Concat(w.refused(profile.OpRemove, old.path), w.refused(profile.OpWrite, next.path))
	}
	return slices.Concat(w.refused(profile.OpRemove, old.path), w.refused(profile.OpRemove, next.path))
}

func replaces(old, next *file) bool {
	return old.is(unix.S_IFDIR) == next.is(unix.S_IFDIR) && (!next.is(unix.S_IFDIR) || isEmpty(next.path))
}

// wouldWork reports whether c would succeed on f if there were no sandbox. The
// witness never learns a result, and mkdir -p tries every directory on its way.
func (w *witness) wouldWork(c *filecall.Call, f *file) bool {
	creates := c.MakesName() || c.OpensWith(unix.O_CREAT)
	if f.missing || w.isPlaceholder(f) {
		return creates && w.mayChange(path.Dir(f.path))
	}
	switch c.Op {
	case filecall.Open:
		return w.wouldOpen(c.Flags, f)
	case filecall.Run:
		return f.is(unix.S_IFREG) && w.may(f.path, unix.X_OK)
	case filecall.Unlink:
		dir := c.Flags&unix.AT_REMOVEDIR != 0
		return dir == f.is(unix.S_IFDIR) && w.mayRemove(f) && (!dir || isEmpty(f.path))
	case filecall.Truncate:
		return f.is(unix.S_IFREG) && w.may(f.path, unix.W_OK)
	case filecall.SetXattr, filecall.RemoveXattr:
		return w.may(f.path, unix.W_OK)
	case filecall.SetTimes:
		return isOurs(f) || w.may(f.path, unix.W_OK)
	case filecall.Chmod, filecall.Chown:
		return isOurs(f)
	}
	return false
}

func (w *witness) wouldOpen(flags uint64, f *file) bool {
	const exclusive = unix.O_CREAT | unix.O_EXCL
	var need uint32
	if flags&unix.O_ACCMODE != unix.O_WRONLY {
		need |= unix.R_OK
	}
	if flags&(unix.O_ACCMODE|unix.O_TRUNC) != 0 {
		need |= unix.W_OK
	}
	switch dir := f.is(unix.S_IFDIR); {
	case flags&unix.O_TMPFILE == unix.O_TMPFILE:
		return dir && w.mayChange(f.path)
	case flags&exclusive == exclusive, f.is(unix.S_IFLNK), f.is(unix.S_IFSOCK):
		return false
	case dir && (need&unix.W_OK != 0 || flags&unix.O_CREAT != 0), !dir && flags&unix.O_DIRECTORY != 0:
		return false
	}
	return w.may(f.path, need)
}

// isPlaceholder reports whether f exists only because of the sandbox.
func (w *witness) isPlaceholder(f *file) bool {
	return !f.missing && f.stat.Mode&unix.S_ISVTX != 0 && slices.Contains(w.Placeholders, f.path)
}

// may asks the host's mounts, as the caller.
func (w *witness) may(name string, access uint32) bool {
	return unix.Faccessat(unix.AT_FDCWD, w.onHost(name), access, unix.AT_EACCESS) == nil
}

// mayChange takes a directory that only the sandbox has for one of the command's.
func (w *witness) mayChange(dir string) bool {
	return w.may(dir, unix.W_OK|unix.X_OK) || w.Profile.AllowsReal(profile.OpWrite, dir) && !w.may(dir, unix.F_OK)
}

func (w *witness) mayRemove(f *file) bool {
	var dir file
	sticky := unix.Stat(path.Dir(f.path), &dir.stat) == nil && dir.stat.Mode&unix.S_ISVTX != 0
	return w.mayChange(path.Dir(f.path)) && (!sticky || isOurs(f) || isOurs(&dir))
}

func isOurs(f *file) bool { return os.Geteuid() == 0 || int(f.stat.Uid) == os.Geteuid() }

func isEmpty(dir string) bool {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return true
	}
	defer f.Close()
	names, _ := f.Readdirnames(1)
	return len(names) == 0
}
