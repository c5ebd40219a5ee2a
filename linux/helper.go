//go:build linux && (amd64 || arm64)

package linux

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/internal/refuse"
	"github.com/sandexec/sandexec/launch"
	"github.com/sandexec/sandexec/linux/internal/helper"
	"github.com/sandexec/sandexec/linux/internal/recipe"
	"github.com/sandexec/sandexec/linux/internal/wire"
	"github.com/sandexec/sandexec/profile"
)

// findHelper returns the program to run as the helper of a sandbox for p.
func findHelper(configured string, p *profile.Resolved) (string, error) {
	switch {
	case configured == "":
		return "/proc/self/exe", checkSelf()
	case !filepath.IsAbs(configured):
		return "", fmt.Errorf("HelperPath %q is relative; make it absolute", configured)
	case isReplaceable(p, configured):
		return "", fmt.Errorf("a command could replace HelperPath %q, which runs unconfined; move it, or make it read-only with Read", configured)
	}
	return configured, nil
}

// isReplaceable reports whether a command could change what an absolute path
// leads to, by way of any link.
func isReplaceable(p *profile.Resolved, path string) bool {
	const maxLinks = 40
	at, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0 && links <= maxLinks; {
		next := filepath.Join(at, rest[0])
		target, err := os.Readlink(next)
		switch rest = rest[1:]; {
		case p.AllowsReal(profile.OpRemove, next) && isOursToChange(at):
			return true
		case err != nil:
			at = next
			continue
		case filepath.IsAbs(target):
			at = "/"
		}
		rest, links = append(strings.Split(target, "/"), rest...), links+1
	}
	return p.AllowsReal(profile.OpWrite, at) && isOursToChange(at)
}

// isOursToChange is false only if file modes keep this user from writing path.
func isOursToChange(path string) bool {
	var st unix.Stat_t
	return unix.Stat(path, &st) != nil || int(st.Uid) == os.Geteuid() ||
		!isAny(unix.Faccessat(unix.AT_FDCWD, path, unix.W_OK, unix.AT_EACCESS), unix.EACCES, unix.EROFS)
}

// checkSelf fails unless running /proc/self/exe leads straight to the helper.
var checkSelf = sync.OnceValue(func() error {
	stat, err := os.ReadFile("/proc/self/stat")
	if err != nil {
		return refuse.Unavailable(launch.StageTransform, err, "mount /proc")
	}
	// Fields 26 and 27 bound the executable's code. The second, a name, ends in ")".
	const startCode, endCode = 26 - 3, 27 - 3
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var inside bool
	if len(fields) > endCode {
		start, _ := strconv.ParseUint(fields[startCode], 10, 64)
		end, _ := strconv.ParseUint(fields[endCode], 10, 64)
		code := uint64(reflect.ValueOf(helper.Serve).Pointer())
		inside = start <= code && code < end
	}
	// In an archive the code is there, but a C program's main runs beside it.
	info, ok := debug.ReadBuildInfo()
	if !inside || ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-buildmode", Value: "c-archive"}) {
		return refuse.Unavailable(launch.StageTransform, errors.New("this process's executable is not the Go program, so it cannot be the helper"),
			"set linux.Backend.HelperPath to the sandexec tool")
	}
	return nil
})

// libraryPath returns where the helper may look for libraries: where ours came
// from, unless a command could put another there.
func libraryPath(p *profile.Resolved) string {
	dirs := slices.DeleteFunc(slices.Clone(libraryDirs()), func(dir string) bool {
		return p.Check(profile.OpWrite, dir).Allowed || strings.ContainsAny(dir, ":;$") // the loader's syntax
	})
	return strings.Join(dirs, ":")
}

var libraryDirs = sync.OnceValue(func() (dirs []string) {
	maps, _ := os.ReadFile("/proc/self/maps") // without it the loader has its defaults
	for line := range strings.Lines(string(maps)) {
		_, path, _ := strings.Cut(line, " /")
		if dir, name := filepath.Split("/" + path); strings.Contains(name, ".so") && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
})

// namespaces returns those that the helper needs inside its user namespace, and
// the capabilities that it must start with there.
func (a *attempt) namespaces() wire.Join {
	j := wire.Join{
		Namespaces: syscall.CLONE_NEWNS | syscall.CLONE_NEWIPC,
		Caps:       recipe.CapSysAdmin | recipe.CapNetAdmin | recipe.CapSetpcap | a.CommandCaps | a.HelperCaps | a.Broker.Caps,
	}
	// The broker makes sockets there too. Otherwise the helper makes it, beside other work.
	if a.PrivateNetwork && a.Remit.Sockets {
		j.Namespaces |= syscall.CLONE_NEWNET
	}
	if a.Host.MapsAll() {
		j.Caps |= a.Host.Caps & recipe.CapDACOverride // to reach what root has resolved
	}
	return j
}

// startHelper starts the helper with the given ends of the control socket and
// the lifeline.
func (a *attempt) startHelper(control, lifeline *os.File) (*os.Process, error) {
	attr := new(syscall.SysProcAttr)
	if a.engine == Native {
		j := a.namespaces()
		// Go drops the first two flags beside CLONE_NEWUSER, and then copies the page
		// tables of the caller's whole heap. They rule out its way to map ids.
		attr.Cloneflags = syscall.CLONE_VM | syscall.CLONE_VFORK | syscall.CLONE_NEWUSER | uintptr(j.Namespaces)
		// With no ids mapped yet, only ambient capabilities survive the exec.
		for caps := j.Caps; caps != 0; caps &= caps - 1 {
			attr.AmbientCaps = append(attr.AmbientCaps, uintptr(bits.TrailingZeros64(caps)))
		}
	}

	// The helper is unconfined at first, so it gets nothing of the command's.
	// The settings spare it work. With asyncpreemptoff Go also sends no signal from the thread
	// that answers the filter, which would wait for itself where the filter asks about signals.
	// The broker's two busy threads each hold one of Go's processors through their system calls.
	// With none idle besides, Go would keep taking those away.
	const settings = "GODEBUG=containermaxprocs=0,updatemaxprocs=0,asyncpreemptoff=1,memprofilerate=0,profstackdepth=0,decoratemappings=0"
	env := []string{wire.Marker + "=" + wire.Version, "GOMAXPROCS=3", "MALLOC_ARENA_MAX=1", settings}
	if os.Getenv("LD_LIBRARY_PATH") != "" {
		env = append(env, "LD_LIBRARY_PATH="+libraryPath(a.plan.profile))
	}
	return os.StartProcess(a.plan.HelperPath, []string{"sandexec-helper"}, &os.ProcAttr{
		Dir:   "/",
		Env:   env,
		Files: []*os.File{wire.ControlFD: control, wire.LifelineFD: lifeline},
		Sys:   attr,
	})
}
