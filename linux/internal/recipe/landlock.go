package recipe

import (
	"slices"

	"github.com/sandexec/sandexec/internal/pathtree"
	"github.com/sandexec/sandexec/linux/internal/filter"
	"github.com/sandexec/sandexec/linux/internal/sieve"
	"github.com/sandexec/sandexec/linux/internal/wire"
	"github.com/sandexec/sandexec/profile"
)

// Landlock's rights and scopes.
const (
	writeFile   = 1 << 1
	readFile    = 1 << 2
	readDir     = 1 << 3
	changeDir   = 1<<13 - 1<<4 // every REMOVE and MAKE right
	makeRegular = 1 << 8
	makeSocket  = 1 << 9
	refer       = 1 << 13
	truncate    = 1 << 14
	resolveUnix = 1 << 16
	allScopes   = 1<<0 | 1<<1 // abstract Unix sockets, and signals
)

// The Landlock ABIs that add something we use. Under ABI 1 any ruleset stops
// all renames between directories, so it counts as none.
const (
	abiRefer       = 2
	abiTruncate    = 3
	abiScopes      = 6
	abiResolveUnix = 9
)

// grantWrites gives each command the writable paths that are above nothing guarded, and
// leaves the others to the broker. Without mayBroker, nothing may be guarded.
func (r *Recipe) grantWrites(writable []wire.Entry, guarded []string, mayBroker bool) {
	l := &r.Landlock
	if l.WriteFile = writeFile; r.Host.Landlock >= abiTruncate {
		l.WriteFile |= truncate
	}
	l.Own.Handled = l.WriteFile | changeDir | refer
	r.Broker.Layer.Handled, r.entries.Handled = l.Own.Handled|readFile, changeDir|refer

	var paths []string
	for _, e := range writable {
		paths = append(paths, e.Path)
	}
	r.regions = sieve.Divide(paths, guarded)
	// No filter can see the mode of an openat2, so the kernel must make no file for root:
	// it could be setuid. Where there can be no broker to make them, that call is refused.
	hidesMode := r.Host.Root && r.writesHostDirectory()
	if hidesMode && !mayBroker {
		r.refuseOpenat2()
	}
	for _, e := range writable {
		g := wire.Grant{Path: e.Path, Access: l.WriteFile, Optional: r.Bare && pathtree.Contains("/dev", e.Path)}
		if e.Dir {
			g.Access = l.Own.Handled
		}
		r.grantBroker(g)
		switch {
		case e.Dir && r.regions[e.Path] == wire.BrokerWrites:
			g.Access = makeSocket // a socket bound by the broker would have another address
			r.Broker.Files = true
		case e.Dir && hidesMode && mayBroker:
			g.Access &^= makeRegular
			g.ForOtherUsers = makeRegular
			r.regions[e.Path], r.Broker.Files = wire.BrokerCreates, true
		}
		l.Own.Grants = append(l.Own.Grants, g)
	}
}

// grantBroker gives the broker's threads what they need of g.
func (r *Recipe) grantBroker(g wire.Grant) {
	g.Access |= readFile
	r.Broker.Layer.Grants = append(r.Broker.Layer.Grants, g)
	if g.Access &= r.entries.Handled; g.Access != 0 {
		r.entries.Grants = append(r.entries.Grants, g)
	}
}

// writesHostDirectory reports whether a command can make files that the host sees.
func (r *Recipe) writesHostDirectory() bool {
	return slices.ContainsFunc(r.profile.Rules(), func(rule profile.Rule) bool {
		isHosts := !rule.Private || r.Bare && rule.Origin == profile.OriginTemp
		return rule.Access == profile.AccessWrite && rule.Kind == profile.KindDir && isHosts
	})
}

func (r *Recipe) refuseOpenat2() {
	r.Unwatched = append(r.Unwatched, filter.NoOpenat2)
	r.note("openat2 gives root ENOSYS, since with no broker it could make a setuid file; run as another user to have it")
}

// confineSignals covers the process group, which reaches past a pid namespace.
func (r *Recipe) confineSignals() {
	if r.Host.Landlock >= abiScopes {
		r.Landlock.Shared.Scoped = allScopes
		return
	}
	r.Filters = append(r.Filters, filter.NoGroupSignal)
	r.note("without Landlock ABI 6 (Linux 6.12), a command cannot signal its own process group with kill 0")
}

func (r *Recipe) grantSockets(paths []string) {
	r.Landlock.Shared.Handled |= resolveUnix
	for _, path := range paths {
		r.Landlock.Shared.Grants = append(r.Landlock.Shared.Grants, wire.Grant{Path: path, Access: resolveUnix, Socket: true})
	}
}

// Layers returns Landlock's layers. A command that is alone in its sandbox gets all of
// its own in one.
func (r *Recipe) Layers(oneShot bool) wire.Landlock {
	l := r.Landlock
	if oneShot && l.Own.Handled != 0 {
		l = wire.Landlock{Own: merge(l.Own, l.Shared, l.Reads), WriteFile: l.WriteFile}
	}
	l.Shared, l.Reads = allowingRenames(l.Shared), allowingRenames(l.Reads)
	if r.Broker.Files {
		l.Shared = merge(l.Shared, r.entries)
	}
	return l
}

// merge returns one layer in place of several that handle different rights.
func merge(layers ...wire.Layer) (merged wire.Layer) {
	for _, l := range layers {
		merged.Handled |= l.Handled
		merged.Scoped |= l.Scoped
		merged.Grants = append(merged.Grants, l.Grants...)
	}
	return merged
}

// allowingRenames is needed because every layer refuses renames between directories
// unless it grants them.
func allowingRenames(l wire.Layer) wire.Layer {
	if l.Handled|l.Scoped == 0 {
		return l
	}
	return merge(l, wire.Layer{Handled: refer, Grants: []wire.Grant{{Path: "/", Access: refer}}})
}
