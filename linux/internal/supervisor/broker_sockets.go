//go:build linux && (amd64 || arm64)

package supervisor

import (
	"maps"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/linux/internal/filecall"
	"github.com/sandexec/sandexec/linux/internal/notify"
	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

const maxAddress = 128 // the size of a sockaddr_storage

// planConnect takes every connect, since a descriptor or an address that had been
// checked could be swapped before the kernel read it. An abstract name is safe:
// the broker makes all Unix sockets, in a network that is not the host's.
func (b *socketBroker) planConnect(j *job, fd int32, address uint64, size uint32) error {
	socket, err := b.borrow(fd)
	if err != nil {
		return err
	}
	if j.fds = []int{socket}; size > maxAddress {
		return unix.EINVAL
	}
	raw, err := b.Task.Read(address, uint64(size))
	if err != nil {
		return err
	}
	flags, _ := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0)
	j.Op, j.MayBlock, j.Repeated = wire.OpConnect, flags&unix.O_NONBLOCK == 0, b.isRepeated(j.Thread, socket, raw)
	name := filecall.SocketPath(raw)
	if name == "" {
		j.Address = string(raw)
		return nil
	}

	server, err := b.Find(filecall.Name{Dir: unix.AT_FDCWD, Text: name}, filecall.Follow)
	if err != nil {
		return err
	}
	sys.Close(server.Dir)
	if server.File < 0 {
		return unix.ENOENT
	}
	j.fds = append(j.fds, server.File)
	switch {
	case b.servers.has(server.File):
		return nil
	case isStale(ownProc + "/fd/" + strconv.Itoa(server.File)):
		return unix.ECONNREFUSED
	}
	return unix.EACCES
}

// A connectCall tells one connect from another.
type connectCall struct {
	socket  inode
	address string
}

// maxConnectors bounds the threads whose last connect is kept.
const maxConnectors = 4096

// isRepeated reports whether a signal may have made the thread ask for this connect again.
// Before Linux 5.19 a signal discards an answer, at times even one that the kernel has
// accepted, so a restart cannot be told from a second try.
func (b *socketBroker) isRepeated(thread uint32, socket int, address []byte) bool {
	if b.KillableWait {
		return false
	}
	id, _ := inodeOf(socket)
	this, last := connectCall{id, string(address)}, b.lastConnect[thread]
	if len(b.lastConnect) == maxConnectors {
		clear(b.lastConnect)
	}
	b.lastConnect[thread] = this
	return this == last
}

// borrow returns a copy of one of the thread's descriptors.
func (b *socketBroker) borrow(fd int32) (int, error) {
	status, err := b.Task.Status()
	if err != nil {
		return -1, err
	}
	pidfd, err := unix.PidfdOpen(int(status.Last("Tgid", 10)), 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(pidfd)
	return unix.PidfdGetfd(pidfd, int(fd), 0)
}

// noteServer asks a socket that is about to listen for its file. Going by its
// address, a command could pass off one of the host's as its own.
func (b *socketBroker) noteServer(listen *notify.Call) {
	const siocUnixFile = 0x89e0
	if b.turnTo(thread(listen.Thread)) != nil {
		return
	}
	socket, err := b.borrow(int32(listen.Args[0]))
	if err != nil {
		return
	}
	defer unix.Close(socket)
	if family, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN); family == unix.AF_UNIX {
		if file, err := unix.IoctlRetInt(socket, siocUnixFile); err == nil {
			b.servers.add(file)
		}
	}
}

// servers are the socket files that commands may connect to. Each is held open,
// so that its inode's number cannot pass to another.
type servers map[inode]int

type inode struct{ device, number uint64 }

const maxServers = 512

func inodeOf(fd int) (_ inode, linked bool) {
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	return inode{st.Dev, st.Ino}, err == nil && st.Nlink > 0
}

func (s *servers) grant(paths []string) {
	for _, path := range paths {
		if fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}); err == nil {
			s.add(fd)
		}
	}
}

// add takes over fd.
func (s *servers) add(fd int) {
	if *s == nil {
		*s = servers{}
	}
	maps.DeleteFunc(*s, func(_ inode, held int) bool {
		_, linked := inodeOf(held)
		return !linked && unix.Close(held) == nil
	})
	if id, linked := inodeOf(fd); linked && !s.has(fd) && len(*s) < maxServers {
		(*s)[id] = fd
	} else {
		_ = unix.Close(fd)
	}
}

func (s *servers) has(fd int) bool {
	id, _ := inodeOf(fd)
	_, ok := (*s)[id]
	return ok
}

func (s *servers) close() {
	for _, fd := range *s {
		_ = unix.Close(fd)
	}
}
