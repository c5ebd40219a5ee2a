//go:build linux && (amd64 || arm64)

package filecall

import (
	"path"
	"strconv"
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/text"
)

const (
	maxLinks    = 40     // as in the kernel
	noSymfollow = 0x2000 // the flag ST_NOSYMFOLLOW of a mount
)

// A walk is the state of one [Finder.Find].
//
// The kernel walks a path in one call if it has no symbolic link. Links are followed
// here, since one may lead to /proc/self, which for the kernel means whoever walks.
// No method closes the directory that it is given.
type walk struct {
	*Finder
	resolve uint64
	creates bool
	links   int // followed so far
}

// isScoped reports whether the path may not leave the directory at which it starts.
// The kernel then always walks from there, since only it can rule out an escape.
func (w *walk) isScoped() bool { return w.resolve&(sys.ResolveBeneath|sys.ResolveInRoot) != 0 }

// find returns a target that has no Path yet.
func (w *walk) find(start int, name string, lookup Lookup) (Target, error) {
	way, last := splitLast(name)
	namesDirectory := text.HasSuffix(name, "/") || last == ".." && w.isScoped()
	switch {
	case name == "": // the text of a link
		return NoTarget, syscall.ENOENT
	case namesDirectory && w.creates && lookup != passThrough:
		return NoTarget, ErrUnknown // the call fails, and the kernel knows with which error
	case namesDirectory && lookup != ParentOnly:
		return wholeFile(w.openDirectory(start, name))
	}

	dir, err := w.openDirectory(start, way)
	if err != nil {
		return NoTarget, err
	}
	target := Target{Dir: dir, Name: last, File: -1}
	if lookup == ParentOnly {
		return target, nil
	}
	if err := w.lookUp(&target); err != nil {
		target.Close()
		return NoTarget, err
	}
	if !target.Is(syscall.S_IFLNK) || lookup == NoFollow {
		return target, nil
	}
	defer target.Close()
	return w.follow(&target, start, way, lookup)
}

// splitLast splits a path before its last name, which keeps its trailing slashes.
func splitLast(name string) (way, last string) {
	end := len(name)
	for end > 0 && name[end-1] == '/' {
		end--
	}
	if end == 0 {
		return name, "."
	}
	way, _ = path.Split(name[:end])
	return way, name[len(way):]
}

// wholeFile returns the target for a file that was not reached as a directory's entry.
func wholeFile(fd int, err error) (Target, error) {
	if err != nil {
		return NoTarget, err
	}
	target := Target{Dir: -1, File: fd}
	if err := syscall.Fstat(fd, &target.Stat); err != nil {
		target.Close()
		return NoTarget, err
	}
	return target, nil
}

// lookUp opens the file at t.Name, if there is one, without following a link.
func (w *walk) lookUp(t *Target) (err error) {
	if w.Step != nil {
		t.File, err = w.Step(t.Dir, t.Name)
	} else {
		t.File, err = sys.Open(t.Dir, t.Name, sys.OpenHow{Flags: sys.OPath | syscall.O_NOFOLLOW, Resolve: w.resolve & sys.ResolveNoXdev})
	}
	switch err {
	case nil:
		return syscall.Fstat(t.File, &t.Stat)
	case syscall.ENOENT:
		return nil
	}
	return err
}

// openDirectory follows all of name. If that is absolute, start is the root.
func (w *walk) openDirectory(start int, name string) (int, error) {
	how := sys.OpenHow{Flags: sys.OPath | syscall.O_DIRECTORY, Resolve: w.resolve}
	switch {
	case name == "":
		return sys.Duplicate(start)
	case w.isScoped():
		return sys.Open(start, name, how)
	case w.Step != nil:
		return w.openByNames(start, name)
	}
	how.Resolve |= sys.ResolveNoSymlinks
	dir, err := sys.Open(start, relative(name), how)
	if err == syscall.ELOOP {
		return w.openByNames(start, name)
	}
	return dir, err
}

// relative drops the leading slashes of name, since the root of the process that
// walks may not be the sandbox's.
func relative(name string) string {
	for text.HasPrefix(name, "/") {
		name = name[1:]
	}
	if name == "" {
		return "."
	}
	return name
}

// openByNames is openDirectory, one name at a time.
func (w *walk) openByNames(start int, name string) (int, error) {
	dir, err := sys.Duplicate(start)
	if err != nil {
		return -1, err
	}
	for _, next := range text.Fields(name, "/") {
		target, err := w.find(dir, next, passThrough)
		sys.Close(dir)
		switch {
		case err != nil:
			return -1, err
		case target.File < 0:
			target.Close()
			return -1, syscall.ENOENT
		case !target.Is(syscall.S_IFDIR):
			target.Close()
			return -1, syscall.ENOTDIR
		}
		sys.Close(target.Dir)
		dir = target.File
	}
	return dir, nil
}

// follow finds where a link leads, whose directory was reached from start by way.
func (w *walk) follow(link *Target, start int, way string, lookup Lookup) (Target, error) {
	if lookup != passThrough && w.probe(link, sys.ResolveNoSymlinks) == syscall.EACCES {
		return NoTarget, syscall.EACCES // the sysctl fs.protected_symlinks forbids it
	}
	var fs syscall.Statfs_t
	if err := syscall.Fstatfs(link.Dir, &fs); err != nil { // on 9P this fails for the link itself
		return NoTarget, err
	}
	w.links++
	if w.links > maxLinks || w.resolve&sys.ResolveNoSymlinks != 0 || fs.Flags&noSymfollow != 0 {
		return NoTarget, syscall.ELOOP
	}
	inProc := fs.Type == sys.ProcSuperMagic
	if inProc && w.probe(link, sys.ResolveNoMagiclinks) == syscall.ELOOP {
		return w.followMagic(link)
	}

	next, err := w.readLink(link, inProc)
	switch {
	case err != nil:
		return NoTarget, err
	case w.isScoped() && path.IsAbs(next):
		return w.find(start, next, lookup)
	case w.isScoped():
		return w.find(start, way+next, lookup)
	case path.IsAbs(next) && w.resolve&sys.ResolveNoXdev != 0:
		return NoTarget, ErrUnknown // the jump to the root may cross a mount
	case path.IsAbs(next):
		return w.find(w.Root, next, lookup)
	}
	return w.find(link.Dir, next, lookup)
}

// probe returns the error with which the kernel refuses to follow link under resolve.
func (w *walk) probe(link *Target, resolve uint64) error {
	fd, err := sys.Open(link.Dir, link.Name, sys.OpenHow{Flags: sys.OPath, Resolve: resolve})
	sys.Close(fd)
	return err
}

// readLink returns the text of a link, as the task would read it.
func (w *walk) readLink(link *Target, inProc bool) (string, error) {
	if !inProc || link.Name != "self" && link.Name != "thread-self" {
		return sys.Readlink(link.File, "", w.Task.buf[:])
	}
	process, thread, err := w.Task.InnerIDs()
	if link.Name == "self" {
		return strconv.Itoa(process), err
	}
	return strconv.Itoa(process) + "/task/" + strconv.Itoa(thread), err
}

// followMagic follows a link such as /proc/1/fd/2, which leads to an open file
// whatever its text says.
func (w *walk) followMagic(link *Target) (Target, error) {
	target, err := wholeFile(sys.Open(link.Dir, link.Name, sys.OpenHow{Flags: sys.OPath, Resolve: w.resolve}))
	if err != nil {
		return NoTarget, err
	}
	target.OpenForWriting = link.Stat.Mode&syscall.S_IWUSR != 0
	if !w.isTasksOwn(link) && !w.isReachable(&target) {
		target.Close()
		return NoTarget, ErrUnknown
	}
	return target, nil
}

// isTasksOwn reports whether link is in the directory of the task's process in /proc.
func (w *walk) isTasksOwn(link *Target) bool {
	process, _, idErr := w.Task.InnerIDs()
	dir, pathErr := w.PathOf(link.Dir)
	return idErr == nil && pathErr == nil && text.HasPrefix(dir+"/", "/proc/"+strconv.Itoa(process)+"/")
}

// isReachable reports whether the task could get to t by its ordinary path too. The broker can
// inspect processes that the task cannot, so only then may it follow a link of another process.
func (w *walk) isReachable(t *Target) bool {
	name, err := w.readPath(t.File)
	if err != nil || !path.IsAbs(name) {
		return false
	}
	st, err := sys.Stat(w.Root, relative(name), syscall.O_NOFOLLOW)
	return err == nil && st.Dev == t.Stat.Dev && st.Ino == t.Stat.Ino
}
