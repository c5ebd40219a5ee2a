//go:build linux && (amd64 || arm64)

package filecall

import (
	"errors"
	"slices"
	"strconv"
	"syscall"
	"unsafe"

	"github.com/sandexec/sandexec/linux/internal/procfile"
	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// ErrUnreadable says that a task's memory cannot be read: either the kernel forbids it,
// or [Task.Memory] is that of a program which the task no longer runs.
var ErrUnreadable = errors.New("the kernel does not allow a command's memory to be read")

// A Task is the thread of a command that is waiting in a call. Its errnos are bare.
type Task struct {
	ID int // as the calling program numbers threads
	// Memory is the task's open /proc/ID/mem, for a reader that may not use
	// process_vm_readv, and otherwise -1.
	Memory int

	proc    int           // the host's /proc
	status  procfile.File // once it has been read
	handles handles
	buf     [sys.PathMax]byte
}

// Reset makes t stand for the thread id, given a descriptor of the host's /proc.
func (t *Task) Reset(proc, id int) { t.ID, t.Memory, t.proc, t.status = id, -1, proc, "" }

// Open opens a file in the task's directory in /proc.
func (t *Task) Open(name string, flags uint64) (int, error) {
	if t.handles.open && t.handles.thread == t.ID {
		if fd, err := sys.Open(t.handles.dir, name, sys.OpenHow{Flags: flags}); err == nil {
			return fd, nil
		}
	}
	return sys.Open(t.proc, strconv.Itoa(t.ID)+"/"+name, sys.OpenHow{Flags: flags})
}

// Stat describes a file in the task's directory in /proc, or where a link there leads.
func (t *Task) Stat(name string) (syscall.Stat_t, error) {
	return sys.Stat(t.proc, strconv.Itoa(t.ID)+"/"+name, 0)
}

// List returns the numbers in a directory of the task's in /proc.
func (t *Task) List(name string) ([]int, error) {
	return sys.NumberedNames(t.proc, strconv.Itoa(t.ID)+"/"+name)
}

// ReadFile reads a file in the task's directory in /proc.
func (t *Task) ReadFile(name string) (procfile.File, error) {
	fd, err := t.Open(name, syscall.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer sys.Close(fd)
	return procfile.ReadOpen(fd, t.buf[:])
}

// Status returns the task's status file, which is read once for a call.
func (t *Task) Status() (_ procfile.File, err error) {
	if t.status == "" {
		t.status, err = t.ReadFile("status")
	}
	return t.status, err
}

// InnerIDs returns the ids of the task's process and of the task, as the sandbox
// numbers them.
func (t *Task) InnerIDs() (process, thread int, err error) {
	status, err := t.Status()
	if status.Last("NSpid", 10) == 0 { // the kernel has no pid namespaces
		return int(status.Last("Tgid", 10)), t.ID, err
	}
	return int(status.Last("NStgid", 10)), int(status.Last("NSpid", 10)), err
}

// Identity returns the ids and capabilities by which the task uses files.
func (t *Task) Identity() (wire.Identity, error) {
	status, err := t.Status()
	id := wire.Identity{UID: uint32(status.Last("Uid", 10)), GID: uint32(status.Last("Gid", 10)), Caps: status.Last("CapEff", 16)}
	for _, group := range status.Numbers("Groups", 10) {
		id.Groups = append(id.Groups, uint32(group))
	}
	return id, err
}

// SoftLimit returns a resource limit of the task's, by its label in /proc. Unlike
// prlimit, that file tells root in a container about another user's process.
func (t *Task) SoftLimit(label string) (uint64, error) {
	limits, err := t.ReadFile("limits")
	words := limits.Words(label)
	switch {
	case err != nil:
		return 0, err
	case len(words) == 0:
		return 0, syscall.ESRCH // the file of a dead task is empty
	case words[0] == "unlimited":
		return 1<<64 - 1, nil
	}
	return strconv.ParseUint(words[0], 10, 64)
}

// Locate returns an O_PATH descriptor of the file that the task has open as fd, or
// for AT_FDCWD of its working directory.
func (t *Task) Locate(fd int32) (int, error) {
	if fd == sys.AtFDCWD {
		return t.Open("cwd", sys.OPath)
	}
	file, err := t.Open("fd/"+strconv.Itoa(int(fd)), sys.OPath)
	if err == syscall.ENOENT {
		err = syscall.EBADF
	}
	return file, err
}

// locateDirectory is Locate for the descriptor at which a path starts. It may return the
// task's own open file.
func (t *Task) locateDirectory(fd int32) (int, error) {
	if dir, ok := t.handles.directory(t.proc, t.ID, fd); ok {
		return dir, nil
	}
	dir, err := t.Locate(fd)
	if err == syscall.EACCES { // the task is not dumpable, which shuts its directory fd but not its pidfd
		if dir, ok := t.handles.directory(t.proc, t.ID, fd); ok {
			return dir, nil
		}
	}
	return dir, err
}

// Close frees what t keeps between calls.
func (t *Task) Close() { t.handles.close() }

// Read returns a copy of exactly size bytes of the task's memory.
func (t *Task) Read(address, size uint64) ([]byte, error) {
	if size == 0 {
		return nil, nil
	}
	data, err := t.readSome(address, make([]byte, size))
	if err == nil && uint64(len(data)) < size {
		err = syscall.EFAULT
	}
	return data, err
}

// readSome fills buf as far as the memory at address goes.
func (t *Task) readSome(address uint64, buf []byte) ([]byte, error) {
	if t.Memory < 0 {
		n, err := sys.ReadMemory(t.ID, address, buf)
		if err == syscall.EPERM || err == syscall.EACCES || err == syscall.ENOSYS {
			return nil, ErrUnreadable
		}
		return buf[:n], err
	}
	n, err := syscall.Pread(t.Memory, buf, int64(address))
	switch {
	case err != nil:
		return nil, syscall.EFAULT
	case n == 0:
		return nil, ErrUnreadable
	}
	return buf[:n], nil
}

// ReadString returns the C string at address, which may be as long as a path.
func (t *Task) ReadString(address uint64) (string, error) {
	const usual = 256 // most paths are shorter, and to read less is quicker
	for _, size := range [...]int{usual, len(t.buf)} {
		data, err := t.readSome(address, t.buf[:size])
		if err != nil {
			return "", err
		}
		if end := slices.Index(data, 0); end >= 0 {
			return string(data[:end]), nil
		}
		if len(data) < size {
			return "", syscall.EFAULT
		}
	}
	return "", syscall.ENAMETOOLONG
}

// ReadName reads the path at p.
func (t *Task) ReadName(p Place) (_ Name, err error) {
	name := Name{Dir: p.Dir}
	if !p.NoName {
		name.Text, err = t.ReadString(p.Address)
	}
	return name, err
}

// ReadOpenHow completes c from its struct open_how, if it is an openat2. A struct
// with fields that are newer than this package gives E2BIG, as on an older kernel.
func (t *Task) ReadOpenHow(c *Call) error {
	if !c.IsOpenat2 {
		return nil
	}
	const known, page = uint64(unsafe.Sizeof(sys.OpenHow{})), 4096
	address, size := c.Rest[0], c.Rest[1]
	if size < known {
		return syscall.EINVAL
	}
	if size > page {
		return syscall.E2BIG
	}
	data, err := t.Read(address, size)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(data[known:], func(b byte) bool { return b != 0 }) {
		return syscall.E2BIG
	}
	how := (*sys.OpenHow)(unsafe.Pointer(&data[0]))
	c.Flags, c.Rest, c.Resolve = how.Flags, []uint64{how.Mode}, how.Resolve
	return nil
}

// SocketPath returns the path in a socket's address, or "" if it has none.
func SocketPath(address []byte) string {
	// Both architectures are little-endian.
	if len(address) < 3 || address[0] != syscall.AF_UNIX || address[1] != 0 {
		return ""
	}
	name := address[2:]
	if end := slices.Index(name, 0); end >= 0 {
		name = name[:end]
	}
	return string(name)
}
