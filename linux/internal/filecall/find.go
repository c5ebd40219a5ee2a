//go:build linux && (amd64 || arm64)

package filecall

import (
	"errors"
	"path"
	"strconv"
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/text"
)

// DeletedSuffix ends the path that /proc gives for a file that has lost its name.
const DeletedSuffix = " (deleted)"

// ErrUnknown says that only the kernel can tell where a path leads for the task.
var ErrUnknown = errors.New("the path cannot be followed on the task's behalf")

// A Name is a path as a call gives it.
type Name struct {
	Dir     int32  // the task's descriptor at which it starts, or AT_FDCWD
	Text    string // empty for that descriptor itself
	Resolve uint64 // the flags of an openat2
	Creates bool   // the call is an open with O_CREAT
}

// A Lookup says what a call does with the last name of its path.
type Lookup uint8

// The lookups.
const (
	ParentOnly Lookup = iota // it makes, moves or removes that name
	NoFollow                 // it acts on the file there, even if that is a link
	Follow
	passThrough // the name is not the last, so the kernel's rule on protected links does not apply
)

// A Target is where a name leads. Its descriptors keep to their files whatever is
// renamed meanwhile, so a call must act on them, and never open Path.
type Target struct {
	// Path is the real path, by which to judge the call. It is not absolute for a
	// file that is in no directory, such as a pipe.
	Path string
	// Dir holds Name, which keeps any trailing slash. Dir is -1 if the path named a
	// directory as a whole, or led to an open file.
	Dir  int
	Name string
	// File is -1 if Name is missing, or was not looked up.
	File int
	Stat syscall.Stat_t
	// OpenForWriting says that the path led through /proc to a descriptor with
	// which its process can write already.
	OpenForWriting bool
}

// NoTarget is the Target that has no descriptors.
var NoTarget = Target{Dir: -1, File: -1}

// Is reports whether the file exists and is of a kind, such as S_IFDIR.
func (t *Target) Is(kind uint32) bool { return t.File >= 0 && t.Stat.Mode&syscall.S_IFMT == kind }

// Close closes the descriptors.
func (t *Target) Close() {
	sys.Close(t.Dir)
	sys.Close(t.File)
	t.Dir, t.File = -1, -1
}

// A Finder finds the targets of a sandbox's calls, one at a time.
type Finder struct {
	Task Task
	Root int // the sandbox's root directory, which no command can change
	// OwnFiles is /proc/self/fd of the process that uses the Finder.
	OwnFiles int
	// Step, if not nil, opens each name of a path in place of the kernel, with O_PATH
	// and O_NOFOLLOW. With it the witness looks behind what the sandbox hides.
	Step func(dir int, name string) (int, error)
}

// Find returns where name leads for f.Task, with the credentials of the calling
// thread. A missing last name is no error. If a directory on the way is missing,
// the error is ENOENT, and the target may still have the Path that it would have had.
func (f *Finder) Find(name Name, lookup Lookup) (Target, error) {
	if name.Text == "" {
		return f.withPath(wholeFile(f.Task.Locate(name.Dir)))
	}
	if fd, ok := ownDescriptor(name); ok && lookup == Follow && f.Step == nil {
		if file, err := f.Task.Locate(fd); err == nil {
			return f.withPath(wholeFile(file, nil))
		}
	}

	w := walk{Finder: f, resolve: name.Resolve &^ sys.ResolveCached, creates: name.Creates}
	start := f.Root
	if !path.IsAbs(name.Text) || w.isScoped() {
		var err error
		if start, err = f.Task.locateDirectory(name.Dir); err != nil {
			return NoTarget, err
		}
		if way, last := splitLast(name.Text); way == "" && lookup == ParentOnly {
			return f.withPath(Target{Dir: start, Name: last, File: -1}, nil) // there is nothing to walk
		}
		defer sys.Close(start)
	}
	target, err := w.find(start, name.Text, lookup)
	if err == syscall.ENOENT && w.links == 0 && !w.isScoped() && !text.Contains(name.Text, "..") {
		if dir, err := f.PathOf(start); err == nil {
			target.Path = path.Join(dir, name.Text)
		}
	}
	return f.withPath(target, err)
}

// FindUnwalked returns the target that name has if there is no link on its way, and leaves
// the walk to the open that follows, which must have RESOLVE_NO_SYMLINKS. The target's Name
// is then the whole path from its Dir. It fails for a path that is not plain.
func (f *Finder) FindUnwalked(name Name) (Target, error) {
	if name.Resolve != 0 || name.Text != path.Clean(name.Text) || text.HasPrefix(name.Text, "..") {
		return NoTarget, ErrUnknown
	}
	if path.IsAbs(name.Text) {
		root, err := sys.Duplicate(f.Root)
		return Target{Path: name.Text, Dir: root, Name: relative(name.Text), File: -1}, err
	}
	start, err := f.Task.locateDirectory(name.Dir)
	return f.withPath(Target{Dir: start, Name: name.Text, File: -1}, err)
}

// ownDescriptor returns N if name is /proc/self/fd/N. That is how the C library changes the
// mode of a file without following a link, so it is worth sparing the walk.
func ownDescriptor(name Name) (fd int32, ok bool) {
	const prefix = "/proc/self/fd/"
	if name.Resolve != 0 || !text.HasPrefix(name.Text, prefix) {
		return 0, false
	}
	n, err := strconv.ParseUint(name.Text[len(prefix):], 10, 31)
	return int32(n), err == nil && strconv.Itoa(int(n)) == name.Text[len(prefix):]
}

// withPath fills in t.Path, unless err is set.
func (f *Finder) withPath(t Target, err error) (Target, error) {
	switch {
	case err != nil:
		return t, err
	case t.Dir < 0:
		t.Path, err = f.PathOf(t.File)
	default:
		t.Path, err = f.PathOf(t.Dir)
		if err == nil && !path.IsAbs(t.Path) {
			err = syscall.ENOTDIR
		}
		t.Path = join(t.Path, t.Name)
	}
	if err != nil {
		t.Close()
		return NoTarget, err
	}
	return t, nil
}

// join is a quicker path.Join, since it runs for every call. The directory must be clean, and so
// must the name, unless it is "." or ".." or ends in a slash.
func join(dir, name string) string {
	if dir == "/" || name == "." || name == ".." || text.HasSuffix(name, "/") {
		return path.Join(dir, name)
	}
	return dir + "/" + name
}

// PathOf returns the real path of an open file, as the sandbox has it. For a
// directory whose path is too long for the kernel to tell, it returns a stand-in
// that lies under the same rules, since no rule has a path that long.
func (f *Finder) PathOf(fd int) (string, error) {
	name, err := f.readPath(fd)
	if err != syscall.ENAMETOOLONG {
		return name, err
	}
	dir, err := sys.Duplicate(fd)
	for err == nil {
		parent, openErr := sys.Open(dir, "..", sys.OpenHow{Flags: sys.OPath})
		sys.Close(dir)
		if openErr != nil {
			return "", ErrUnknown
		}
		dir = parent
		if name, err := f.readPath(dir); err != syscall.ENAMETOOLONG {
			sys.Close(dir)
			return name + "/...", err
		}
	}
	return "", err
}

func (f *Finder) readPath(fd int) (string, error) {
	return sys.Readlink(f.OwnFiles, strconv.Itoa(fd), f.Task.buf[:])
}
