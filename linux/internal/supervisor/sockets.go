//go:build linux && (amd64 || arm64)

package supervisor

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/denial"
	"github.com/sandexec/sandexec/linux/internal/filecall"
	"github.com/sandexec/sandexec/profile"
)

func (w *witness) judgeSocket(op denial.Op, fd int32, address uint64, size uint32) ([]finding, error) {
	const familySize = 2
	if size <= familySize || size > unix.SizeofSockaddrAny+16 {
		return nil, nil
	}
	raw, err := w.Task.Read(address, uint64(size))
	if err != nil {
		return nil, err
	}
	switch family := binary.NativeEndian.Uint16(raw); {
	case family == unix.AF_UNIX && raw[familySize] == 0:
		return w.judgeAbstract(op, "@"+string(bytes.TrimRight(raw[familySize+1:], "\x00"))), nil
	case family == unix.AF_UNIX:
		w.shortage = nil
		findings := w.judgeUnix(op, filecall.Name{Dir: unix.AT_FDCWD, Text: filecall.SocketPath(raw)})
		return findings, w.shortage
	}
	if to, ok := ipAddress(raw); ok && !w.Profile.Network() && (w.Mark == 0 || w.Remit.Dials) {
		return w.judgeIP(op, fd, to), nil
	}
	return nil, nil
}

// ipAddress reads a sockaddr_in or a sockaddr_in6.
func ipAddress(raw []byte) (_ netip.AddrPort, ok bool) {
	var addr netip.Addr
	switch {
	case len(raw) >= unix.SizeofSockaddrInet4 && binary.NativeEndian.Uint16(raw) == unix.AF_INET:
		addr = netip.AddrFrom4([4]byte(raw[4:]))
	case len(raw) >= 24 && binary.NativeEndian.Uint16(raw) == unix.AF_INET6:
		addr = netip.AddrFrom16([16]byte(raw[8:])).Unmap()
	default:
		return netip.AddrPort{}, false
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(raw[2:])), true
}

func (w *witness) judgeUnix(op denial.Op, n filecall.Name) []finding {
	f, ok := w.resolve(n, op == denial.Connect)
	switch {
	case !ok:
	case op == denial.Bind:
		findings := w.judgeOne(&filecall.Call{Op: filecall.Mknod}, n)
		if findings == nil && f.missing {
			w.own.add(f.path)
		}
		return findings
	case !f.is(unix.S_IFSOCK), w.own.has(f.path) && w.Profile.AllowsReal(profile.OpWrite, f.path):
	case w.HostSockets && w.Profile.AllowsReal(profile.OpRead, f.path):
	case w.may(f.path, unix.W_OK) && !isStale(f.path):
		return w.refused(profile.OpConnect, f.path)
	}
	return nil
}

// isStale reports whether a socket's server has gone. A datagram socket can tell
// without making a connection or sending anything.
func isStale(socket string) bool {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return errors.Is(unix.Connect(fd, &unix.SockaddrUnix{Name: socket}), unix.ECONNREFUSED)
}

func (w *witness) judgeAbstract(op denial.Op, name string) []finding {
	onHost := func(fields []string) bool {
		return len(fields) > 7 && strings.TrimRight(strings.Join(fields[7:], " "), "@") == name
	}
	switch {
	case op == denial.Bind && (!w.Profile.Network() || !hasRow("/proc/net/unix", onHost)):
		w.own.add(name)
	case op == denial.Bind, w.own.has(name), w.HostSockets && w.Profile.Network():
	case hasRow("/proc/net/unix", onHost):
		return w.found(profile.OpConnect, name)
	}
	return nil
}

// judgeIP is for a sandbox that has no network but, at most, a loopback.
func (w *witness) judgeIP(op denial.Op, fd int32, to netip.AddrPort) []finding {
	const dns = 53
	local := to.Addr().IsLoopback() || to.Addr().IsUnspecified()
	switch {
	case op == denial.Bind && (local || !hostHas(to.Addr())):
		return nil
	case local:
		table := "tcp"
		if strings.HasPrefix(w.thread().protocol(fd), "UDP") {
			if table = "udp"; to.Port() != dns { // others are too many to look up
				return nil
			}
		}
		if w.Mark == 0 && listens(w.thread().proc("net/"+table), to) || !listens("/proc/net/"+table, to) {
			return nil
		}
		if table == "tcp" && w.Profile.GrantFor(profile.OpConnect, to.String()).Kind == profile.GrantPort {
			return w.found(profile.OpConnect, to.String())
		}
	}
	return w.offline(op, to.String())
}

func (w *witness) offline(op denial.Op, target string) []finding {
	return []finding{{op, target, func() denial.Denial {
		_, err := netip.ParseAddrPort(target)
		switch d, denied := denial.Of(w.Profile, profile.OpConnect, target); {
		case op == denial.Connect && err == nil && denied && d.Grant.Kind == "": // as for a denied host
			return d
		case w.Profile.Proxied() && op == denial.Bind:
			return denial.Denial{Rule: "only the proxy can be reached, and there is no such address to listen on"}
		case w.Profile.Proxied():
			return denial.Denial{Rule: "only the proxy can be reached, and the program ignored HTTP_PROXY"}
		}
		return denial.Denial{Rule: "network off", Grant: w.Profile.GrantFor(profile.OpConnect, "")}
	}}}
}

// hostHas reports whether addr is one of this machine's. It sends nothing.
func hostHas(addr netip.Addr) bool {
	family, sockaddr := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: addr.As16()})
	if addr.Is4() {
		family, sockaddr = unix.AF_INET, &unix.SockaddrInet4{Addr: addr.As4()}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return unix.Bind(fd, sockaddr) == nil
}

// listens reports whether a table in /proc/net, or its twin for IPv6, has a
// socket with no peer that would answer at a loopback address.
func listens(table string, at netip.AddrPort) bool {
	has := func(table string, addr []byte) bool {
		var exact string
		for word := range slices.Chunk(addr, 4) {
			exact += fmt.Sprintf("%08X", binary.NativeEndian.Uint32(word))
		}
		port := fmt.Sprintf(":%04X", at.Port())
		return hasRow(table, func(fields []string) bool {
			if len(fields) < 3 || !strings.HasSuffix(fields[2], ":0000") {
				return false
			}
			local, ok := strings.CutSuffix(fields[1], port)
			return ok && (local == exact || strings.Trim(local, "0") == "" || at.Addr().IsUnspecified())
		})
	}
	mapped := at.Addr().As16()
	return at.Addr().Is4() && has(table, at.Addr().AsSlice()) || has(table+"6", mapped[:])
}

// hasRow reads in small steps. Listeners come first, and to go past them the
// kernel walks its whole table of connections.
func hasRow(table string, match func(fields []string) bool) bool {
	f, err := os.Open(table)
	if err != nil {
		return false
	}
	defer f.Close()
	rows := bufio.NewScanner(f)
	rows.Buffer(make([]byte, 64), unix.PathMax)
	for rows.Scan() {
		if match(strings.Fields(rows.Text())) {
			return true
		}
	}
	return false
}

// ownSockets are the names of the Unix sockets that commands have bound. Once
// there are too many to keep, any name may be one.
type ownSockets map[string]bool

const maxOwnSockets = 1 << 14

func (s *ownSockets) add(name string) {
	if *s == nil {
		*s = ownSockets{}
	}
	if len(*s) < maxOwnSockets {
		(*s)[name] = true
	}
}

func (s *ownSockets) has(name string) bool { return (*s)[name] || len(*s) == maxOwnSockets }

// rename covers a socket that is bound under a passing name, or in a directory with one.
func (s *ownSockets) rename(from, to string) {
	for name := range *s {
		if rest, ok := strings.CutPrefix(name+"/", from+"/"); ok {
			delete(*s, name)
			defer s.add(path.Join(to, rest))
		}
	}
}
