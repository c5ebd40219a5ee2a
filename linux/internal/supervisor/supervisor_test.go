//go:build linux && (amd64 || arm64)

package supervisor

import (
	"errors"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/denial"
	"github.com/sandexec/sandexec/linux/internal/filecall"
	"github.com/sandexec/sandexec/linux/internal/filter"
	"github.com/sandexec/sandexec/linux/internal/notify"
	"github.com/sandexec/sandexec/profile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var refusals = filter.Programs([]filter.Name{filter.Base, filter.NoSetID, filter.NoGroupSignal, filter.NoUnixSockets}, runtime.GOARCH)

// Each call that can be notified must be one that the witness can name or read.
func TestEveryNotifiedCallIsKnown(t *testing.T) {
	arch := uint32(unix.AUDIT_ARCH_X86_64)
	if runtime.GOARCH == "arm64" {
		arch = unix.AUDIT_ARCH_AARCH64
	}
	refuse, err := filter.NewMachine(filter.Join(refusals, filter.Programs([]filter.Name{
		filter.NoIP, filter.NoSharedIPC, filter.NoFileFlags, filter.NoHiddenSignals, filter.Scheduling, filter.Signals,
	}, runtime.GOARCH)))
	must(t, err)
	watch, err := filter.NewMachine(filter.Programs([]filter.Name{filter.Writes, filter.Addresses, filter.Datagrams, filter.Reads}, runtime.GOARCH))
	must(t, err)
	for number := range uint32(filter.LastCall + 1) {
		for _, a := range []uint64{0, 1, 2, unix.TIOCSTI, 1<<64 - 1} {
			call := filter.Call{Number: number, Arch: arch, Args: [6]uint64{a, a, a, a, a, a}}
			if errno := refuse.Refusal(&call); errno != 0 && errno != unix.ENOSYS && forbidden[number]+forbiddenLegacy[number] == "" {
				t.Errorf("call %d is forbidden, and has no name", number)
			}
			onSocket := number == unix.SYS_CONNECT || number == unix.SYS_BIND || number == unix.SYS_SENDTO
			if watch.Refusal(&call) != 0 && !onSocket && filecall.Decode(&notify.Call{Number: number, Args: call.Args}).Op == 0 {
				t.Errorf("call %d is watched, and cannot be decoded", number)
			}
		}
	}
}

// No test may aim a call at another host, so these are judged without being made.
func TestAddressesBeyondLoopback(t *testing.T) {
	p, err := profile.ReadOnly().Resolve(t.Context())
	must(t, err)
	w := &witness{Config: &Config{Profile: p}}
	for _, to := range []string{"192.0.2.1:443", "[2001:db8::1]:53"} {
		got := w.judgeIP(denial.Connect, -1, netip.MustParseAddrPort(to))
		if len(got) != 1 || got[0].target != to || got[0].describe().Grant.Kind != profile.GrantNetwork {
			t.Errorf("connect to %s: got %v", to, got)
		}
	}
	if got := w.judgeIP(denial.Bind, -1, netip.MustParseAddrPort("0.0.0.0:80")); got != nil {
		t.Errorf("bind: got %v", got)
	}
}

// The whole network cannot be granted beside a denied host.
func TestDeniedHostIsTheRule(t *testing.T) {
	denying := profile.ReadOnly().DenyHosts("192.0.2.1")
	for _, p := range []profile.Profile{denying, denying.AllowHosts("*")} {
		r, err := p.Resolve(t.Context())
		must(t, err)
		w := &witness{Config: &Config{Profile: r}}
		for _, to := range []string{"192.0.2.1:443", "192.0.2.2:443", "the network"} {
			d := w.offline(denial.Connect, to)[0].describe()
			if (d.Rule == `deny host "192.0.2.1"`) != (to == "192.0.2.1:443") || d.Grant.Kind != "" {
				t.Errorf("%s: got %v", to, d)
			}
		}
	}
}

// A stalledJudge waits until its channel is closed.
type stalledJudge chan struct{}

func (j stalledJudge) judge(*call, recorder) { <-j }

func (stalledJudge) close() {}

// A thread of our own plays the command. It ends with the test, and its filter with it.
func TestStalledWitnessIsReplaced(t *testing.T) {
	defer func(d time.Duration) { patience = d }(patience)
	patience = 10 * time.Millisecond
	p, err := profile.ReadOnly().Resolve(t.Context())
	must(t, err)
	dir, listeners, results := t.TempDir(), make(chan int), make(chan error)
	command := func() {
		code := []byte(filter.Notifying(filter.Join(filter.Program(filter.Base, runtime.GOARCH), filter.Program(filter.Writes, runtime.GOARCH))))
		prog := unix.SockFprog{Len: uint16(len(code) / 8), Filter: (*unix.SockFilter)(unsafe.Pointer(&code[0]))}
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		fd, _, _ := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&prog)))
		listeners <- int(fd)
		<-listeners
		results <- os.Mkdir(dir+"/stalls", 0o700)
		results <- os.Mkdir(dir+"/later", 0o700)
		results <- unix.Chroot("/")
	}
	var offMainThread func()
	offMainThread = func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			command()
			return
		}
		defer runtime.UnlockOSThread()
		go offMainThread()
		<-t.Context().Done()
	}
	go offMainThread()

	hung := make(stalledJudge)
	defer close(hung)
	fds := Descriptors{Listener: <-listeners, Referrals: -1, Jobs: -1, Lifeline: -1}
	s := start(fds, Config{Profile: p, Refusals: refusals, Witness: true}, hung)
	watch := s.Watch(new(denial.Recorder))
	close(listeners)
	must(t, <-results)
	must(t, <-results)
	if err := <-results; !errors.Is(err, unix.EPERM) {
		t.Errorf("a forbidden call gave %v", err)
	}
	if err := watch.End(); err == nil || !strings.Contains(err.Error(), "took it more than") {
		t.Errorf("the watch ended with %v", err)
	}
	s.Wait()
}
