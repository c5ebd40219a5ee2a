//go:build linux && (amd64 || arm64)

package linux

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/internal/mounttable"
	"github.com/sandexec/sandexec/internal/pathtree"
	"github.com/sandexec/sandexec/internal/refuse"
	"github.com/sandexec/sandexec/launch"
	"github.com/sandexec/sandexec/linux/internal/layout"
	"github.com/sandexec/sandexec/linux/internal/recipe"
	"github.com/sandexec/sandexec/profile"
)

// uname is replaced by a test, since no namespace changes the kernel's release.
var uname = unix.Uname

// checkHost refuses the hosts on which no engine could say what is wrong.
var checkHost = sync.OnceValue(func() error {
	var name unix.Utsname
	if uname(&name) == nil && strings.HasSuffix(unix.ByteSliceToString(name.Release[:]), "-Microsoft") { // WSL 2 has no capital
		return refuse.Unavailable(launch.StageTransform, errors.New("WSL 1 has no Linux kernel"), "convert the distribution with wsl --set-version NAME 2")
	}
	// The kernel refuses these flags with EINVAL, if no filter does first.
	if _, _, errno := unix.RawSyscall(unix.SYS_CLONE, unix.CLONE_PARENT|unix.CLONE_SIGHAND, 0, 0); errno == unix.EPERM {
		return refuse.Unavailable(launch.StageTransform, errors.New("this process is in a sandbox that forbids CLONE_PARENT, as sandexec's own does"),
			"run the command with profile.FullAccess, under which the outer sandbox still confines it")
	}
	return nil
})

// probeHost asks anew each time, since a program may drop its privileges.
func probeHost(p *profile.Resolved) (recipe.Host, error) {
	h := recipe.Host{Root: os.Geteuid() == 0, Ungrantable: onNineP(p), List: list, Covered: func() bool { return isCovered(p) }}
	abi, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno == 0 {
		h.Landlock = int(abi)
	}
	// A kernel that knows the flags goes on to find that there is no program. One that refuses
	// the call for another reason will refuse the listener too.
	h.KillableWait = trySeccomp(unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) != unix.EINVAL
	h.Restarts = trySeccomp(restartBeforeReceive) == unix.EFAULT
	if !h.Root {
		h.Copies = sshConfigs()
		return h, nil
	}
	var caps [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &caps[0]); err != nil {
		return h, os.NewSyscallError("capget", err)
	}
	h.Caps = uint64(caps[1].Effective)<<32 | uint64(caps[0].Effective)
	if ids, err := ownIDs(); err == nil { // or there are no user namespaces
		last := ids.groups[len(ids.groups)-1]
		if spare := last.first + last.count - 1; last.count > 1 && int(spare) != os.Getegid() {
			h.SpareGID = spare
		}
	}
	return h, nil
}

// restartBeforeReceive is Linux 7.4's SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV.
const restartBeforeReceive = 1 << 6

func trySeccomp(flag uintptr) unix.Errno {
	_, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|flag, 0)
	return errno
}

// notifierFlags returns the flags with which signals disturb a watched call least on h.
func notifierFlags(h recipe.Host) uint64 {
	flags := uint64(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	if h.KillableWait {
		flags |= unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	}
	if h.Restarts {
		flags |= restartBeforeReceive
	}
	return flags
}

// unrationedProcessors returns how many this process may use, or 0 if their time is rationed,
// so that polling would take some from the commands. Go lowers GOMAXPROCS under such a cgroup.
func unrationedProcessors() uint32 {
	if runtime.GOMAXPROCS(0) < runtime.NumCPU() {
		return 0
	}
	return uint32(runtime.NumCPU())
}

// onNineP returns a writable path of p's that is on 9P, if there is one.
func onNineP(p *profile.Resolved) string {
	for _, rule := range p.Rules() {
		var fs unix.Statfs_t
		if rule.Access == profile.AccessWrite && rule.Origin != profile.OriginSystem && rule.Path != "/" &&
			unix.Statfs(rule.Path, &fs) == nil && fs.Type == unix.V9FS_MAGIC {
			return rule.Path
		}
	}
	return ""
}

// list leaves out what it cannot read, which then gets no grant.
func list(dir string) []string {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(-1)
	return names
}

// isCovered reports whether the mounts of an outer sandbox already keep all that
// p guards from being changed or moved. They have a /dev and a /proc of their own.
func isCovered(p *profile.Resolved) bool {
	mounts, err := mounttable.Read()
	if err != nil {
		return false
	}
	takesWrites := func(path string) bool {
		var fs unix.Statfs_t
		return !pathtree.Contains("/dev", path) && !pathtree.Contains("/proc", path) &&
			unix.Statfs(mounts.Of(path).Point, &fs) == nil && fs.Flags&unix.ST_RDONLY == 0
	}
	for point := range mounts {
		if !p.AllowsReal(profile.OpWrite, point) && takesWrites(point) {
			return false
		}
	}
	return !slices.ContainsFunc(p.Rules(), func(r profile.Rule) bool {
		return (r.Access != profile.AccessWrite || r.Private) && takesWrites(r.Path)
	}) && !slices.ContainsFunc(p.Pins(), func(pin profile.Pin) bool {
		return mounts.Of(pin.Path).Point != pin.Path && takesWrites(pin.Path)
	})
}

// probeMeans returns those of want that the kernel grants us over a new helper,
// and so over the commands that it will start.
func probeMeans(helper *os.Process, want recipe.Means) recipe.Means {
	if want&recipe.Supervision != 0 {
		local, null := []unix.Iovec{{Base: new(byte), Len: 1}}, []unix.RemoteIovec{{Len: 1}}
		if _, err := unix.ProcessVMReadv(helper.Pid, local, null, 0); isAny(err, unix.EPERM, unix.EACCES, unix.ENOSYS) {
			want &^= recipe.Supervision
		}
	}
	if want&recipe.Borrowing != 0 {
		var err error = unix.ENOSYS
		_ = helper.WithHandle(func(pidfd uintptr) { _, err = unix.PidfdGetfd(int(pidfd), -1, 0) })
		if isAny(err, unix.EPERM, unix.EACCES, unix.ENOSYS) {
			want &^= recipe.Borrowing
		}
	}
	return want
}

// sshConfigs returns the files that the system's ssh_config includes. To any
// user but root, a user namespace shows root's files as nobody's, and ssh then
// refuses to start. What cannot be read here, ssh could not read either.
func sshConfigs() (copies []layout.Copy) {
	const maxSize = 1 << 20
	paths, _ := filepath.Glob("/etc/ssh/ssh_config.d/*.conf")
	if len(paths) == 0 {
		return nil
	}
	for _, path := range append(paths, "/etc/crypto-policies/back-ends/openssh.config") {
		path, _ = filepath.EvalSymlinks(path)
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxSize {
			continue
		}
		if content, err := os.ReadFile(path); err == nil {
			copies = append(copies, layout.Copy{Path: path, Content: string(content)})
		}
	}
	return copies
}
