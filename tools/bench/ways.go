//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/sandexec/sandexec/linux"
	"github.com/sandexec/sandexec/middleware"
	"github.com/sandexec/sandexec/profile"
	"github.com/sandexec/sandexec/sandexec"
)

// A way runs commands in a workspace of its own.
type way struct {
	name, dir string
	run       func(argv ...string) error
	close     func() error
}

func newDir() string { return must(filepath.Abs(must(os.MkdirTemp(".", "")))) }

// workspace is a repository with no .agents or .codex, as most are, unless it is
// to be complete. Then the broker has nothing to do.
func workspace(complete bool) string {
	dir := newDir()
	check(os.Mkdir(filepath.Join(dir, ".git"), 0o755))
	if complete {
		check(errors.Join(os.Mkdir(filepath.Join(dir, ".agents"), 0o755), os.Mkdir(filepath.Join(dir, ".codex"), 0o755)))
	}
	return dir
}

func prefixed(name, dir string, prefix ...string) way {
	return way{name, dir, func(argv ...string) error {
		argv = slices.Concat(prefix, argv)
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir = dir
		return cmd.Run()
	}, func() error { return nil }}
}

func runner(engine linux.Engine, p profile.Profile) sandexec.Runner {
	return sandexec.Runner{Profile: p, Chain: middleware.Default().Replace(middleware.Transform(linux.Backend{Engine: engine}))}
}

func through(dir string, command func(string, ...string) *sandexec.Cmd) func(...string) error {
	return func(argv ...string) error {
		cmd := command(argv[0], argv[1:]...)
		cmd.Dir = dir
		return cmd.Run()
	}
}

func cold(name, dir string, r sandexec.Runner) way {
	return way{name, dir, through(dir, r.Command), func() error { return nil }}
}

// unavailable stands for a way that could not be set up. Each command fails with err.
func unavailable(name string, err error) way {
	return way{name, "", func(...string) error { return err }, func() error { return nil }}
}

func warm(name, dir string, r sandexec.Runner) way {
	sb, err := r.Open(context.Background(), profile.Profile{})
	if err != nil {
		return unavailable(name, err)
	}
	return way{name, dir, through(dir, sb.Command), sb.Close}
}

// bubblewrap gets the namespaces and mounts of the profile, but no Landlock rules
// or filter to load. It cannot guard a missing name, and is not charged for
// resolving the profile.
func bubblewrap() way {
	dir := workspace(true)
	args := []string{"bwrap", "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-net", "--die-with-parent"}
	for _, r := range must(profile.Workspace(dir).Resolve(context.Background())).Rules() {
		switch {
		case r.Path == "/dev", r.Path == "/proc":
			args = append(args, "--"+r.Path[1:], r.Path)
		case r.Origin == profile.OriginSystem, r.Kind == profile.KindMissing:
		case r.Access == profile.AccessWrite:
			args = append(args, "--bind", r.Path, r.Path)
		case r.Access == profile.AccessRead:
			args = append(args, "--ro-bind", r.Path, r.Path)
		case r.Kind == profile.KindDir:
			args = append(args, "--tmpfs", r.Path)
		default:
			args = append(args, "--ro-bind", "/dev/null", r.Path)
		}
	}
	return prefixed("bwrap", dir, args...)
}

// codex runs the native program where npm has put one, and so spares it Node's start.
func codex() way {
	program := "codex"
	if path, err := exec.LookPath(program); err == nil {
		path = must(filepath.EvalSymlinks(path))
		for _, packages := range []string{"../../..", "../../node_modules/@openai"} {
			if native, _ := filepath.Glob(filepath.Join(path, packages, "codex-linux-*/vendor/*/bin/codex")); native != nil {
				program = native[0]
			}
		}
	}
	return prefixed("codex sandbox", workspace(false), program, "sandbox", "-c", `sandbox_mode="workspace-write"`, "--")
}

func sandboxRuntime() way {
	dir, settings := workspace(false), filepath.Join(newDir(), "settings.json")
	check(os.WriteFile(settings, must(json.Marshal(map[string]map[string][]string{
		"network":    {"allowedDomains": {}, "deniedDomains": {}},
		"filesystem": {"allowWrite": {dir, "/tmp"}, "denyRead": {}, "denyWrite": {}},
	})), 0o644))
	return prefixed("srt", dir, "srt", "--settings", settings, "--")
}

// ways returns os/exec first, and then each other way that works here.
func ways() []way {
	all := []way{prefixed("os/exec", workspace(false)), bubblewrap()}
	for _, engine := range linux.Engines() {
		dir := workspace(false)
		r := runner(engine, profile.Workspace(dir))
		all = append(all, warm(fmt.Sprint(engine, ", warm"), dir, r), cold(fmt.Sprint(engine, ", cold"), dir, r))
	}
	if *isolated {
		all = append(all, codex(), sandboxRuntime())
	}
	return working(all)
}

// working leaves out, and says so, each way that does not work here.
func working(all []way) []way {
	return slices.DeleteFunc(all, func(w way) bool {
		err := w.run("/bin/true")
		if err != nil {
			log.Printf("without %s: %v", w.name, err)
		}
		return err != nil
	})
}

func closeAll(ways []way) {
	for _, w := range ways {
		check(w.close())
	}
}
