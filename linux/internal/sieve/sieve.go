// Package sieve plans Landlock's rules for a profile. It makes no system call.
//
// Landlock can only grant, and a grant covers all that is under its path. So a
// readable directory with something hidden inside is granted entry by entry, and
// a writable one with something guarded inside is left to the broker.
package sieve

import (
	"maps"
	"path"
	"slices"

	"github.com/sandexec/sandexec/internal/pathtree"
	"github.com/sandexec/sandexec/linux/internal/wire"
	"github.com/sandexec/sandexec/profile"
)

// A Lister returns the names in a directory, as far as it can.
type Lister func(dir string) []string

// Hides reports whether rule keeps the host's files from being read.
func Hides(rule profile.Rule) bool { return rule.Access == profile.AccessNone || rule.Private }

// Readable returns the paths on which to grant reading, and the directories that
// had to be split. A file that appears in one of those has no grant.
func Readable(rules []profile.Rule, list Lister) (granted, split []string) {
	ruled := map[string]bool{}
	ways := map[string][]string{} // of each directory above something hidden
	for _, rule := range rules {
		if rule.Kind == profile.KindMissing {
			continue
		}
		ruled[rule.Path] = true
		for name := rule.Path; Hides(rule) && name != "/"; name = path.Dir(name) {
			known := ways[path.Dir(name)] != nil
			if ways[path.Dir(name)] = append(ways[path.Dir(name)], path.Base(name)); known {
				break
			}
		}
	}
	var open func(name string)
	open = func(name string) {
		if ways[name] == nil {
			granted = append(granted, name)
			return
		}
		split = append(split, name)
		for _, entry := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(list(name), ways[name])))) {
			if entry = path.Join(name, entry); !ruled[entry] {
				open(entry)
			}
		}
	}
	for _, rule := range rules {
		if ruled[rule.Path] && !Hides(rule) {
			open(rule.Path)
		}
	}
	return granted, split
}

// Regions holds the writer of each part of the tree, by its topmost path. The profile
// may still refuse what lies inside one.
type Regions map[string]wire.Writer

// Divide gives the broker each writable path that is above a guarded one, and the
// kernel the others.
func Divide(writable, guarded []string) Regions {
	above := map[string]bool{}
	for _, name := range guarded {
		for name != "/" && !above[path.Dir(name)] {
			name = path.Dir(name)
			above[name] = true
		}
	}
	regions := Regions{}
	for _, name := range writable {
		regions[name] = wire.Kernel
		if above[name] {
			regions[name] = wire.BrokerWrites
		}
	}
	return regions
}

// Of returns the regions that writer has, in order.
func (r Regions) Of(writer wire.Writer) []string {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(r), pathtree.Compare), func(name string) bool { return r[name] != writer })
}
