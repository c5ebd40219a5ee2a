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
	w := walk{Finder: f, resolve: name.Resolve &^ sys.ResolveCached, creates: name.Creates}
	start := f.Root
	if !path.IsAbs(name.Text) || w.isScoped() {
		var err error
		if start, err = f.Task.Locate(name.Dir); err != nil {
			return NoTarget, err
		}
		defer sys.Close(start)
	}
	target, err := w.find(start, name.Text, lookup)
	if err == syscall.ENOENT && w.links == 0 && !w.isScoped() && !text.Contains(name.Text, "..") {
		if dir, err := f.PathOf(start); err == nil {
			target.Path = path.Join(dir, name.Text)
		}
	}
	if err != nil {
		return target, err
	}
	if target.Path, err = f.pathOfTarget(&target); err != nil {
		target.Close()
		return NoTarget, err
	}
	return target, nil
}

func (f *Finder) pathOfTarget(t *Target) (string, error) {
	if t.Dir < 0 {
		return f.PathOf(t.File)
	}
	dir, err := f.PathOf(t.Dir)
	if err == nil && !path.IsAbs(dir) {
		err = syscall.ENOTDIR
	}
	return path.Join(dir, t.Name), err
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
