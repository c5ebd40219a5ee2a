//go:build linux && (amd64 || arm64)

package supervisor

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/internal/pathtree"
	"github.com/sandexec/sandexec/linux/internal/filecall"
	"github.com/sandexec/sandexec/profile"
)

// The names under which a denial gives a command's own directories in /proc.
const (
	ownProc   = "/proc/self"
	ownThread = "/proc/thread-self"
)

// A file is where a name would lead if there were no sandbox.
type file struct {
	path    string // free of links
	missing bool
	stat    unix.Stat_t
	// hiddenLink is the first link on the way that the sandbox does not show.
	hiddenLink string
	// descriptor says that the command has the file open in a way that lets it open it again.
	descriptor bool
}

func (f *file) is(kind uint32) bool { return !f.missing && f.stat.Mode&unix.S_IFMT == kind }

// plainlyAllowed is the quick test that nearly every call passes: that the profile allows
// op where name leads inside the sandbox. It also returns that path.
func (w *witness) plainlyAllowed(op profile.Op, name filecall.Name, lookup filecall.Lookup) (string, bool) {
	target, err := w.Find(name, lookup)
	missing := err != nil || target.File < 0 && lookup != filecall.ParentOnly
	target.Close()
	if !path.IsAbs(target.Path) || missing && pathtree.Contains("/dev", target.Path) { // the host may have a device there
		return "", false
	}
	return target.Path, w.Profile.AllowsReal(op, target.Path)
}

// resolve returns where name would lead if there were no sandbox. Only its last name may
// be missing. It fails only if the witness lacks the means to look.
func (w *witness) resolve(name filecall.Name, follow bool) (_ file, found bool) {
	if name.Resolve&unix.RESOLVE_IN_ROOT != 0 {
		name.Text = "." + path.Clean("/"+name.Text)
	}
	if trimmed := strings.TrimRight(name.Text, "/"); trimmed != name.Text && trimmed != "" {
		name.Text, follow = trimmed, true
	}
	lookup := filecall.NoFollow
	if follow {
		lookup = filecall.Follow
	}
	w.Step, w.hiddenLink = w.lookBehind, ""
	target, err := w.Find(filecall.Name{Dir: name.Dir, Text: name.Text}, lookup)
	w.Step = nil
	defer target.Close()
	if isShortage(err) {
		w.shortage = err
	}
	f := file{
		path: w.withOwnProc(target.Path), missing: target.File < 0, hiddenLink: w.hiddenLink,
		descriptor: target.OpenForWriting || !path.IsAbs(target.Path),
	}
	return f, err == nil && (f.missing || unix.Fstat(target.File, &f.stat) == nil)
}

func isShortage(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM)
}

// lookBehind opens one name of a path: in the sandbox's own mounts, or the host's file if
// those hide it. It goes by the whole path, since dir may be either side's. That could be
// raced, but only to mislead the witness.
func (w *witness) lookBehind(dir int, name string) (int, error) {
	const flags = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC
	parent, err := w.PathOf(dir)
	if err != nil {
		return -1, err
	}
	whole := path.Join(parent, name)
	fd, err := unix.Openat(w.Finder.Root, "."+whole, flags, 0)
	hidden := !w.Profile.AllowsReal(profile.OpRead, whole) || err != nil && isHostDevice(w.Profile, whole)
	if !hidden || err == nil && isLink(fd) {
		return fd, err
	}
	if err == nil {
		_ = unix.Close(fd)
	}
	fd, err = unix.Open(w.onHost(w.withOwnProc(whole)), flags, 0)
	if err == nil && isLink(fd) && w.hiddenLink == "" && w.Mark == 0 {
		w.hiddenLink = whole
	}
	return fd, err
}

func isLink(fd int) bool {
	var st unix.Stat_t
	return unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFLNK
}

// isHostDevice reports whether name is in a part of /dev that a grant could show.
func isHostDevice(p *profile.Resolved, name string) bool {
	return pathtree.Contains("/dev", name) && !p.AllowsReal(profile.OpWrite, name)
}

// withOwnProc spells a path in the task's own part of /proc without its ids, which mean
// nothing outside the sandbox.
func (w *witness) withOwnProc(name string) string {
	if !pathtree.Contains("/proc", name) {
		return name
	}
	process, thread, _ := w.Task.InnerIDs() // if it has been killed, no path matches
	if rest, ok := pathtree.Rel(fmt.Sprintf("/proc/%d/task/%d", process, thread), name); ok {
		return path.Join(ownThread, rest)
	}
	if rest, ok := pathtree.Rel(fmt.Sprintf("/proc/%d", process), name); ok {
		return path.Join(ownProc, rest)
	}
	return name
}

// onHost returns the caller's name for the path of a [file].
func (w *witness) onHost(name string) string {
	for _, own := range []string{ownProc, ownThread} {
		if rest, ok := pathtree.Rel(own, name); ok {
			return w.thread().proc(rest)
		}
	}
	return name
}
