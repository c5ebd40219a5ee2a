package profile

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandexec/sandexec/hardening"
	"github.com/sandexec/sandexec/internal/environ"
	"github.com/sandexec/sandexec/internal/pathtree"
)

// A Preset is what one tool needs beyond a workspace.
//
// That of a toolchain points it at a cache which only sandboxes of the same
// workspace use, so that a confined build cannot poison an unconfined one. If the
// profile has a proxy, it also allows the toolchain's package hosts.
type Preset string

// The presets, under the names that the command line uses.
const (
	PresetGo     Preset = "go"
	PresetNode   Preset = "node"   // npm, Yarn, pnpm and Bun
	PresetPython Preset = "python" // pip, uv and Poetry
	PresetRust   Preset = "rust"
	PresetJava   Preset = "java" // Maven, Gradle and Coursier
	// PresetGit lets git add, commit, branch and stash in each writable directory
	// that is the top of a work tree. Hooks, configuration and pointer files stay
	// read-only. A command can still add a repository of its own as a submodule,
	// and an unconfined git then obeys that one's configuration.
	PresetGit Preset = "git"
)

// Presets returns every preset.
func Presets() []Preset {
	return []Preset{PresetGo, PresetNode, PresetPython, PresetRust, PresetJava, PresetGit}
}

// Use adds presets. A preset never opens a path that the profile denies, nor
// overrides a rule of the caller's on the same path.
func (p Profile) Use(presets ...Preset) Profile {
	return p.with(func(s *spec) { s.presets = slices.Concat(s.presets, presets) })
}

// A setting is a variable that a preset sets.
type setting struct {
	name, value string
	option      bool // it is added to what the variable has
}

// Environ returns env as the command is to have it: with the presets' variables,
// and without secrets if the profile drops them.
func (r *Resolved) Environ(env []string) []string {
	if s := r.profile.value(); s.dropSecrets {
		env = hardening.DropSecrets(env, s.keptSecrets...)
	}
	for _, s := range r.settings {
		if s.option {
			s.value = strings.TrimSpace(environ.Get(env, s.name) + " " + s.value)
		}
		env = environ.Set(env, s.name+"="+s.value)
	}
	return env
}

func (r *resolver) usePresets() {
	for _, preset := range Presets() {
		switch {
		case !slices.Contains(r.spec.presets, preset):
		case preset == PresetGit:
			r.openRepositories()
		default:
			dir, err := r.makeCache(preset)
			if err != nil {
				r.fail(fmt.Errorf("preset %s: make its cache: %w", preset, err))
			}
			r.settings = append(r.settings, toolchains[preset].settings(r, dir)...)
		}
	}
}

// makeCache makes and grants the preset's directory for this workspace. Where the
// home directory is read-only, as in many a container, it is in the temp directory.
func (r *resolver) makeCache(preset Preset) (string, error) {
	key := r.workspaceKey()
	if parent, err := os.UserCacheDir(); err == nil {
		if dir, err := r.makeCacheIn(parent, "sandexec", "caches", key, string(preset)); err == nil || errors.Is(err, errLink) {
			return dir, err
		}
	}
	return r.makeCacheIn(tempDir(), fmt.Sprint("sandexec-caches-", os.Geteuid()), key, string(preset))
}

var errLink = errors.New("a sandboxed command could have planted the link")

// makeCacheIn follows no link among names, since a command under some other
// profile may have been free to leave one.
func (r *resolver) makeCacheIn(parent string, names ...string) (string, error) {
	rt, at, err := r.follow(AccessWrite, OriginCache, filepath.Join(parent, filepath.Join(names...)))
	if err != nil {
		return "", err
	}
	top, _ := r.nodes.locate(parent) // it is on the way
	for i, link := range at.links {
		if i >= len(top.links) || r.rules.replaceable(link.Path) {
			return "", fmt.Errorf("%w %q; remove it", errLink, link.Path)
		}
	}
	if at.barred {
		return "", fmt.Errorf("this user may not search %q; change its mode", at.path)
	}
	dir := top.path
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	for _, name := range names {
		dir = filepath.Join(dir, name)
		if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
		if !isOurs(dir) {
			return "", fmt.Errorf("%q is not a directory that this user alone can write; remove it", dir)
		}
	}
	for dir := range pathtree.Up(at.path) {
		delete(r.nodes.seen, dir)
	}
	rt.rule.Kind = KindDir
	r.grant(rt)
	return at.path, nil
}

// workspaceKey names the workspace or, if there is none, what else is writable.
func (r *resolver) workspaceKey() string {
	dirs := map[Origin][]string{}
	for _, rt := range r.routes {
		if rt.rule.Access == AccessWrite {
			dirs[rt.rule.Origin] = append(dirs[rt.rule.Origin], rt.rule.Path)
		}
	}
	paths := dirs[OriginWorkspace]
	if paths == nil {
		paths = dirs[OriginCaller]
	}
	slices.Sort(paths)
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(slices.Compact(paths), "\x00"))))
}

// grant adds a preset's rule, unless the profile denies the path by name.
func (r *resolver) grant(rt route) bool {
	at := r.rules.find(rt.rule.Path)
	if at.Access == AccessNone && at.Origin != OriginBase || at.Path == rt.rule.Path {
		return false
	}
	r.rules[rt.rule.Path], r.routes = rt.rule, append(r.routes, rt)
	return true
}

// presetFor returns the preset that would do away with a refused write, if one does.
func (r *Resolved) presetFor(op Op, path string) Grant {
	if r.gitPresetAllows(op, path) {
		return Grant{Kind: GrantPreset, Preset: PresetGit, Sensitive: true}
	}
	return r.toolchainFor(func(_ toolchain, cache string) bool { return pathtree.Contains(cache, path) })
}

// gitPresetAllows reports whether adding [PresetGit] would let a command do op on path.
func (r *Resolved) gitPresetAllows(op Op, path string) bool {
	if r.KernelOnly() && r.system == Linux {
		return false // the launch would be refused
	}
	git := r.withGit()
	// A lock is of no use without its file.
	return git.rules.find(path).Origin == OriginGit && git.AllowsReal(op, path) && git.AllowsReal(op, strings.TrimSuffix(path, ".lock"))
}

// GrantForProgram returns the preset for a program that was refused a directory
// above its cache, such as ~/.cache, and otherwise zero. The hint is the program's
// name, or its error message.
func (r *Resolved) GrantForProgram(target, hint string) Grant {
	if _, err := os.Lstat(target); err == nil || !filepath.IsAbs(target) {
		return Grant{}
	}
	return r.toolchainFor(func(t toolchain, cache string) bool {
		return pathtree.Contains(target, cache) &&
			(strings.Contains(hint, cache) || slices.Contains(t.programs, strings.TrimRight(hint, "0123456789.")))
	})
}

func (r *Resolved) toolchainFor(matches func(t toolchain, cache string) bool) Grant {
	for _, preset := range Presets() {
		t := toolchains[preset]
		used := slices.Contains(r.profile.value().presets, preset)
		if !used && slices.ContainsFunc(t.hostCaches(r.homes), func(cache string) bool { return matches(t, cache) }) {
			return Grant{Kind: GrantPreset, Preset: preset}
		}
	}
	return Grant{}
}
