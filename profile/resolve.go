package profile

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"

	"github.com/sandexec/sandexec/internal/pathtree"
)

// maxRules bounds a profile, counting each match of a glob. It leaves room
// under Linux's default limit of 100,000 mounts.
const maxRules = 40_000

// Resolve turns p into rules on real paths, as the file system is now.
//
// It looks only at the paths that p names, and makes the caches of its presets.
// Deny globs add one walk, which ends early with ctx's error. Any other error lists
// every problem that p has, and its Unwrap method returns them one by one.
func (p Profile) Resolve(ctx context.Context) (*Resolved, error) { return p.ResolveFor(ctx, host) }

// ResolveFor is like [Profile.Resolve], with this machine's files but the rules
// of another system. It serves to show what that system would do.
func (p Profile) ResolveFor(ctx context.Context, system System) (*Resolved, error) {
	return p.resolve(ctx, system, hostVolumes())
}

func (p Profile) resolve(ctx context.Context, system System, v volumes) (*Resolved, error) {
	r := &resolver{spec: p.value(), system: system, nodes: newLocator(v), rules: table{}, pins: map[string]Pin{}}
	if v.caseless != nil {
		for long, short := range v.firmlinks {
			r.nodes.learn(long)
			r.nodes.learn(short)
		}
		r.nodes.learn("/dev")
	}
	if n := len(r.spec.entries); n > maxRules {
		return nil, fmt.Errorf("the profile has %d rules and the limit is %d; name directories rather than their files", n, maxRules)
	}
	if at, err := r.nodes.locate(tempDir()); err == nil && at.kind == KindDir && !at.barred {
		r.temp = at.path
	}
	r.validate()
	r.hosts = r.listHosts()

	for _, rule := range system.rules() {
		// A bare chroot may lack a device, and Linux could not mount it.
		if rule.Kind != KindDevice || system != Linux || host != Linux || r.nodes.lstat(rule.Path).kind != KindMissing {
			r.rules.put(rule)
		}
	}
	entries, globs := r.splitGlobs(append(r.base(), r.spec.entries...))
	r.place(entries)
	r.openSockets()
	r.guardKernel()
	r.usePresets()
	r.protect()
	r.seal()
	if err := r.expand(ctx, globs); err != nil {
		return nil, err
	}
	r.coverAliases()
	r.pin()

	if r.problems != nil {
		return nil, problems{r.problems}
	}
	return r.result(p), nil
}

// A resolver is the state of one call to Resolve.
type resolver struct {
	spec      spec
	system    System
	temp      string // the real temp directory, if there is one
	realHomes []string
	nodes     locator
	rules     table
	pins      map[string]Pin
	globs     []Glob
	sockets   []string
	hosts     hostRules
	settings  []setting
	routes    []route
	problems  *multierror.Error
}

// A route is a rule with the links that its path led through.
type route struct {
	rule  Rule
	links []Link
}

func (r *resolver) fail(err error) { r.problems = multierror.Append(r.problems, err) }

func (r *resolver) validate() {
	if w := r.spec.witness; !slices.Contains([]Witness{WitnessDefault, WitnessOff, WitnessWrites, WitnessAll}, w) {
		r.fail(fmt.Errorf("witness %q: no such setting; choose off, writes or all", w))
	}
	if w := r.spec.witness; r.spec.kernelOnly && r.system == Linux && (w == WitnessWrites || w == WitnessAll) {
		r.fail(fmt.Errorf("witness %q: it makes file calls wait for a supervisor, which kernel-only rules out; leave the witness setting out, or set it to off", w))
	}
	for _, g := range r.spec.waived {
		if !slices.Contains(Guarantees(), g) {
			r.fail(fmt.Errorf("waive %q: no such guarantee; choose from %v", g, Guarantees()))
		}
	}
	for _, preset := range r.spec.presets {
		if !slices.Contains(Presets(), preset) {
			r.fail(fmt.Errorf("preset %q: there is none; choose from %v", preset, Presets()))
		}
	}
	for _, name := range r.spec.protected {
		if !validName(name) {
			r.fail(fmt.Errorf("protect %q: not a name inside a directory; use Read for other paths", name))
		} else if hasWildcard(name) {
			r.fail(fmt.Errorf("protect %q: only Deny takes a glob; give each name", name))
		}
	}
}

// follow returns the rule that gives access to wherever path leads. If the way
// is barred the rule lands on the barring directory, since a command that owns
// it could lift the bar.
func (r *resolver) follow(access Access, origin Origin, path string) (route, location, error) {
	at, err := r.nodes.locate(path)
	rule := Rule{Path: at.path, Access: access, Kind: at.kind, Origin: origin}
	if len(at.links) > 0 || at.barred {
		rule.Via = filepath.Clean(path)
	}
	rule.Private = origin == OriginTemp && r.spec.privateTemp
	return route{rule, at.links}, at, err
}

// place enters the rules that name a path outright.
func (r *resolver) place(entries []entry) {
	var linked, missing, barred []route
	for _, e := range entries {
		if e.origin == OriginSealed {
			continue // it must grant nothing
		}
		rt, at, err := r.follow(e.access, e.origin, e.path())
		switch {
		case err != nil:
			r.fail(fmt.Errorf("%s %q: %w; correct the path", e.access, e.path(), err))
			continue
		case at.kind == KindMissing && e.access != AccessNone && r.isUnmatchedGlob(at.path):
			r.fail(fmt.Errorf("%s %q: it does not exist, and only Deny takes a glob; name each path", e.access, e.path()))
		case at.barred && e.access == AccessWrite:
			r.fail(fmt.Errorf("write %q: this user may not search %q; change its mode or the path", e.path(), at.path))
		case at.barred:
			barred = append(barred, rt)
		case at.kind == KindMissing && e.access == AccessWrite:
			missing = append(missing, rt)
		case at.kind == KindMissing && e.origin == OriginBase:
		case len(at.links) > 0 && e.access == AccessRead:
			linked = append(linked, rt)
		default:
			r.rules.put(rt.rule)
		}
		r.routes = append(r.routes, rt)
	}

	// A planted link may make a read-only rule restrict something else, but
	// must not make it reveal anything. Judge all before entering any.
	for _, rt := range linked {
		if r.rules.find(rt.rule.Path).Access == AccessNone || r.rules.find(rt.rule.Path).Private {
			r.refusePlanted(rt)
		}
	}
	for _, rt := range r.routes {
		if rt.rule.Access == AccessWrite {
			r.refusePlanted(rt)
		}
	}
	for _, rt := range linked {
		r.rules.put(rt.rule)
	}
	// Sorted, since of equal rules on one directory the first stays.
	slices.SortFunc(barred, func(a, b route) int {
		return cmp.Or(cmp.Compare(a.rule.Via, b.rule.Via), cmp.Compare(a.rule.Origin, b.rule.Origin))
	})
	for _, rt := range barred {
		r.rules.bar(rt.rule)
	}
	for _, rt := range missing {
		r.rules.put(rt.rule)
	}
}

func (r *resolver) refusePlanted(rt route) {
	for _, link := range rt.links {
		if r.rules.replaceable(link.Path) {
			r.fail(fmt.Errorf("%s %q: a sandboxed command could have planted the link %q; if you trust its target, name that: %q",
				rt.rule.Access, rt.rule.Via, link.Path, rt.rule.Path))
			return
		}
	}
}

// openSockets finds the granted sockets, and shows each that would be hidden.
func (r *resolver) openSockets() {
	for _, e := range r.spec.sockets {
		if e.err != nil {
			r.fail(e.err)
			continue
		}
		rt, _, err := r.follow(AccessRead, OriginCaller, e.path())
		if info, statErr := os.Lstat(rt.rule.Path); err != nil || statErr != nil || info.Mode()&fs.ModeSocket == 0 {
			r.fail(fmt.Errorf("allow socket %q: there is no socket; start its server, or correct the path", e.path()))
			continue
		}
		r.refusePlanted(rt)
		if at := r.rules.find(rt.rule.Path); at.Access == AccessNone || at.Private {
			r.rules.put(rt.rule)
		}
		r.sockets, r.routes = append(r.sockets, rt.rule.Path), append(r.routes, rt)
	}
	slices.Sort(r.sockets)
	r.sockets = slices.Compact(r.sockets)
}

// guardKernel keeps /sys read-only under a writable root directory: user 0
// needs no capability to write there.
func (r *resolver) guardKernel() {
	if r.system == Linux && r.rules.find("/sys").Access == AccessWrite && r.nodes.lstat("/sys").kind == KindDir {
		r.rules.narrow(Rule{Path: "/sys", Access: AccessRead, Kind: KindDir, Origin: OriginSystem})
	}
}

// pin finds what must stay in place for each rule to keep its meaning.
func (r *resolver) pin() {
	// A grant on a missing path only lifts a restriction. It cannot be mounted,
	// so the rules around it must allow the path to be made.
	var missing []Rule
	for path, rule := range r.rules {
		if rule.Access == AccessWrite && rule.Kind == KindMissing {
			missing = append(missing, rule)
			delete(r.rules, path)
		}
	}
	slices.SortFunc(missing, byPath)
	for _, rule := range missing {
		if !r.rules.find(rule.Path).writesHost() {
			r.fail(fmt.Errorf("write %q: it does not exist; create it first, or name a directory above it", rule.Path))
		}
	}

	for _, rule := range slices.SortedFunc(maps.Values(r.rules), byPath) {
		if rule.Origin != OriginSystem {
			r.pinUp(rule.Path, rule.Path)
		}
	}
	for _, rt := range r.routes {
		for _, link := range rt.links {
			r.pinUp(link.Path, rt.rule.Path)
		}
		// There a glob covers later files too, by where they are.
		if r.system == Darwin && rt.rule.Origin == OriginGlob {
			r.pinUp(rt.rule.Path, rt.rule.Path)
		}
	}
}

func (r *resolver) pinUp(path, owner string) {
	for dir := range pathtree.Up(path) {
		if _, done := r.pins[dir]; done {
			return
		}
		if r.rules.replaceable(dir) {
			r.pins[dir] = Pin{Path: dir, Kind: r.nodes.lstat(dir).kind, For: owner}
		}
	}
}

func (r *resolver) result(p Profile) *Resolved {
	res := &Resolved{
		profile: p, system: r.system, volumes: r.nodes.volumes, spellings: r.nodes.spellings,
		rules: r.rules, pins: r.pins, links: map[string]Link{}, globs: r.globs, homes: r.realHomes, hosts: r.hosts,
		settings: r.settings,
	}
	res.sockets = slices.DeleteFunc(r.sockets, func(path string) bool { return !res.AllowsReal(OpRead, path) })
	for _, rt := range r.routes {
		if rt.rule.Access != AccessNone && !slices.Contains([]Origin{OriginProtected, OriginGit, OriginSealed}, rt.rule.Origin) {
			for _, link := range rt.links {
				res.links[link.Path] = link
			}
		}
	}
	return res
}

func byPath(a, b Rule) int { return pathtree.Compare(a.Path, b.Path) }

// problems presents what validation found in the standard library's terms.
type problems struct{ list *multierror.Error }

func (p problems) Unwrap() []error { return p.list.WrappedErrors() }

func (p problems) Error() string {
	if p.list.Len() == 1 {
		return p.list.Errors[0].Error()
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%d problems:", p.list.Len())
	for _, err := range p.list.Errors {
		fmt.Fprintf(&b, "\n\t%v", err)
	}
	return b.String()
}
