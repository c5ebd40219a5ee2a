//go:build linux && (amd64 || arm64)

package supervisor

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/linux/internal/wire"
)

// planDial is for a sandbox on the host's network, where no connect may go on. The
// broker connects a socket of its own and puts that in the place of the command's,
// which needs no leave to borrow a descriptor. Other addresses fail as they would
// in a network of the sandbox's own.
func (b *socketBroker) planDial(j *job, fd int32, address uint64, size uint32) error {
	raw, err := b.Task.Read(address, uint64(min(size, unix.SizeofSockaddrInet6)))
	if err != nil {
		return err
	}
	to, ok := ipAddress(raw)
	switch {
	case !ok || !strings.HasPrefix(b.thread().protocol(fd), "TCP"):
		return unix.EAFNOSUPPORT
	case !to.Addr().IsLoopback():
		return unix.ENETUNREACH
	case !slices.Contains(b.Reachable, to):
		return unix.ECONNREFUSED
	}
	if st := new(unix.Stat_t); unix.Stat(b.thread().descriptor(fd), st) == nil && st.Mode&0o777 == wire.DialedMode {
		return unix.EISCONN
	}
	info, err := b.Task.ReadFile("fdinfo/" + strconv.Itoa(int(fd)))
	j.Op, j.Address, j.MayBlock = wire.OpDial, string(raw), true
	j.Args = [2]uint64{info.Last("flags", 8), uint64(fd)}
	return err
}
