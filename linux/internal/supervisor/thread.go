//go:build linux && (amd64 || arm64)

package supervisor

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/denial"
	"github.com/sandexec/sandexec/linux/internal/filecall"
	"github.com/sandexec/sandexec/linux/internal/kin"
	"github.com/sandexec/sandexec/linux/internal/procfile"
	"github.com/sandexec/sandexec/linux/internal/sys"
)

// An inspector looks at the thread of one call at a time, and at the files that it sees.
type inspector struct {
	filecall.Finder
	proc int // our /proc
}

func newInspector() *inspector {
	return &inspector{Finder: filecall.Finder{Root: -1, OwnFiles: -1}, proc: -1}
}

// turnTo makes t the thread to look at. The directories that this takes are opened for the
// first call that needs them, or for a later one if we are out of descriptors just then.
func (in *inspector) turnTo(t thread) (err error) {
	open := func(fd *int, path string) {
		if *fd < 0 && err == nil {
			*fd, err = unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
		}
	}
	open(&in.proc, "/proc")
	open(&in.OwnFiles, ownProc+"/fd")
	if in.Root < 0 {
		open(&in.Root, t.proc("root"))
	}
	in.Task.Reset(in.proc, int(t))
	return os.NewSyscallError("open the sandbox's root", err)
}

func (in *inspector) thread() thread { return thread(in.Task.ID) }

func (in *inspector) close() {
	in.Task.Close()
	sys.Close(in.proc)
	sys.Close(in.OwnFiles)
	sys.Close(in.Root)
}

// A thread is one of a command's, by the id that the caller sees.
type thread int

func (t thread) proc(name string) string { return "/proc/" + strconv.Itoa(int(t)) + "/" + name }

func (t thread) descriptor(fd int32) string { return t.proc("fd/" + strconv.Itoa(int(fd))) }

// protocol returns the kernel's name for that of a socket, such as "UDPv6".
func (t thread) protocol(fd int32) string {
	var name [32]byte
	n, _ := unix.Getxattr(t.descriptor(fd), "system.sockprotoname", name[:])
	return unix.ByteSliceToString(name[:max(n, 0)])
}

// tag returns what the thread has inherited from its command: see [Watch.Tag].
func (t thread) tag() (uint64, error) {
	limit, err := kin.Limit(int(t))
	return limit.Cur, os.NewSyscallError("prlimit", err)
}

func (t thread) process() (p denial.Process) {
	status, _ := procfile.Read(t.proc("status"), make([]byte, 4096)) // it may have been killed
	p.PID = int(status.Last("Tgid", 10))
	name, _ := os.ReadFile(thread(p.PID).proc("comm"))
	p.Name = strings.TrimSuffix(string(name), "\n")
	return p
}
