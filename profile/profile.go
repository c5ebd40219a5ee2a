package profile

import (
	"cmp"
	"slices"
)

// A Profile says what a command may do. It is safe for concurrent use, and two
// Profiles are == only if one is a copy of the other.
//
// The zero Profile stands for the default, and a method called on it gives the
// default plus that rule. Unless the program has set another, that is [Default].
//
// Mistakes, such as an empty path, are reported by [Profile.Resolve].
type Profile struct{ spec *spec }

type base int

const (
	baseDefault base = iota
	baseMinimal
	baseReadOnly
	baseWorkspace
	baseFullAccess
)

type spec struct {
	base        base
	here        bool // the calling process's directory is the workspace, as by default
	presets     []Preset
	keptSecrets []string
	dropSecrets bool
	entries     []entry
	protected   []string
	waived      []Guarantee
	sockets     []entry
	hosts       hostSpec
	witness     Witness
	network     bool
	loopback    bool
	privateTemp bool
	kernelOnly  bool
}

var fullAccess = &spec{base: baseFullAccess, network: true}

// Default is what the zero Profile stands for unless the program has set
// another: the [Workspace] of the calling process's directory at launch. Where that
// is the root, the home directory or one above it, only the temp directory is writable.
func Default() Profile { return Profile{&spec{base: baseWorkspace, here: true}} }

// ReadOnly lets a command read everything but the usual credential stores in
// the home directory. It allows no writes and no network.
func ReadOnly() Profile { return Profile{&spec{base: baseReadOnly}} }

// Workspace is [ReadOnly] with write access to dirs and to [os.TempDir].
// With no dirs, only the temp directory is writable. On Windows that is always
// a private one.
func Workspace(dirs ...string) Profile {
	return Profile{&spec{base: baseWorkspace}}.add(AccessWrite, OriginWorkspace, dirs)
}

// Agent is the safe choice for commands that a model has written. It is
// [Workspace] with [Profile.PrivateTemp] and [Profile.DropSecrets], and it protects
// the files by which editors, other agents and shells would run what a command wrote.
// With no dirs, the workspace is the calling process's directory, as by default.
func Agent(dirs ...string) Profile {
	return Workspace(dirs...).PrivateTemp().DropSecrets().Protect(startUpNames...).with(func(s *spec) { s.here = len(dirs) == 0 })
}

// Minimal lets a command read the system's programs, libraries and
// configuration, and nothing else. It allows no writes and no network.
// The command's working directory needs a [Profile.Read] like any other path.
func Minimal() Profile { return Profile{&spec{base: baseMinimal}} }

// FullAccess allows all files and the network. Unmodified, it is the one
// profile whose commands run with no sandbox at all.
func FullAccess() Profile { return Profile{fullAccess} }

// Write lets the command create, change and remove files at and under paths.
// Each must exist at launch, unless its directory is writable anyway.
func (p Profile) Write(paths ...string) Profile { return p.add(AccessWrite, OriginCaller, paths) }

// Read makes paths read-only. That is a grant where they would be denied, and a
// restriction where they would be writable.
func (p Profile) Read(paths ...string) Profile { return p.add(AccessRead, OriginCaller, paths) }

// Deny refuses all access at and under the given paths and globs.
//
// In a glob, * and ? match within one component, ** matches any number of
// components, [a-z] is a class, and {a,b} is either of two relative parts. Finding
// the matches takes one walk of the directories that globs name. On Linux and
// Windows, a glob does not cover what appears after launch.
func (p Profile) Deny(pathsOrGlobs ...string) Profile {
	return p.add(AccessNone, OriginCaller, pathsOrGlobs)
}

// Protect adds to the names that are read-only directly under each writable
// directory, such as ".vscode".
func (p Profile) Protect(names ...string) Profile {
	return p.with(func(s *spec) { s.protected = slices.Concat(s.protected, names) })
}

// PrivateTemp replaces the temp directory with an empty, writable one that no
// other sandbox sees and that vanishes with this one. Paths inside the real one
// are then visible only where another rule names them. On macOS, and on Linux with
// no namespaces, the new one has another path, which the command finds in TMPDIR.
// On Windows every sandbox has one, and the real one is not hidden.
func (p Profile) PrivateTemp() Profile {
	return p.with(func(s *spec) { s.privateTemp = true })
}

// DropSecrets drops what looks like a credential from the command's environment,
// except the variables named in keep. See
// [github.com/sandexec/sandexec/hardening.DropSecrets] for what counts.
func (p Profile) DropSecrets(keep ...string) Profile {
	return p.with(func(s *spec) { s.dropSecrets, s.keptSecrets = true, slices.Concat(s.keptSecrets, keep) })
}

// AllowNetwork gives the command the host's network, loopback included.
// The host's Unix sockets stay shut, unless named in [Profile.AllowSockets].
func (p Profile) AllowNetwork() Profile {
	return p.with(func(s *spec) { s.network = true })
}

// AllowLoopback lets the command listen on loopback and connect to it. On Linux
// it can anyway, on a loopback of its own; with no namespaces the launch is refused.
// macOS has only the host's, so there this opens every local service to the command.
func (p Profile) AllowLoopback() Profile {
	return p.with(func(s *spec) { s.loopback = true })
}

// AllowSockets lets the command connect to the host's Unix sockets at paths,
// which must exist at launch. Whatever serves one acts outside the sandbox.
func (p Profile) AllowSockets(paths ...string) Profile {
	entries := newEntries(AccessRead, OriginCaller, paths)
	return p.with(func(s *spec) { s.sockets = slices.Concat(s.sockets, entries) })
}

// Waive lets the command run on a host that cannot give these guarantees.
// Each is still enforced where the host can do so without restricting the command further.
func (p Profile) Waive(guarantees ...Guarantee) Profile {
	return p.with(func(s *spec) { s.waived = slices.Concat(s.waived, guarantees) })
}

// WithDefault returns p with def standing in for the default. A p that was
// built from a base, such as [ReadOnly], is returned as it is.
func (p Profile) WithDefault(def Profile) Profile {
	switch {
	case p.spec == nil:
		return def
	case p.spec.base != baseDefault || def.spec == nil:
		return p
	}
	return def.with(func(s *spec) {
		s.entries = slices.Concat(s.entries, p.spec.entries)
		s.protected = slices.Concat(s.protected, p.spec.protected)
		s.waived = slices.Concat(s.waived, p.spec.waived)
		s.presets = slices.Concat(s.presets, p.spec.presets)
		s.keptSecrets = slices.Concat(s.keptSecrets, p.spec.keptSecrets)
		s.dropSecrets = s.dropSecrets || p.spec.dropSecrets
		s.network = s.network || p.spec.network
		s.sockets = slices.Concat(s.sockets, p.spec.sockets)
		s.hosts = s.hosts.plus(p.spec.hosts)
		s.witness = cmp.Or(p.spec.witness, s.witness)
		s.loopback = s.loopback || p.spec.loopback
		s.privateTemp = s.privateTemp || p.spec.privateTemp
		s.kernelOnly = s.kernelOnly || p.spec.kernelOnly
	})
}

func (p Profile) add(access Access, origin Origin, paths []string) Profile {
	entries := newEntries(access, origin, paths)
	return p.with(func(s *spec) { s.entries = slices.Concat(s.entries, entries) })
}

func (p Profile) with(edit func(*spec)) Profile {
	s := p.value()
	edit(&s)
	return Profile{&s}
}

func (p Profile) value() spec {
	if p.spec == nil {
		return spec{}
	}
	return *p.spec
}
