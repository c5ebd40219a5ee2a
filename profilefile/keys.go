package profilefile

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/sandexec/sandexec/profile"
)

// version is the newest format that this package reads.
const version = 1

// The keys that code refers to.
const (
	keyVersion     = "version"
	keyExtends     = "extends"
	keyNetwork     = "network"
	keyProxy       = "proxy"
	keyPrivateTemp = "private-temp"
	keyDropSecrets = "drop-secrets"
)

// A base is where a chain of extends ends.
type base string

const (
	baseWorkspace  base = "workspace"
	baseAgent      base = "agent"
	baseReadOnly   base = "read-only"
	baseMinimal    base = "minimal"
	baseFullAccess base = "full-access"
)

var bases = map[base]func(dirs ...string) profile.Profile{
	baseWorkspace: func(dirs ...string) profile.Profile {
		if len(dirs) == 0 {
			return profile.Default() // not the zero Profile, which the program may have widened
		}
		return profile.Workspace(dirs...)
	},
	baseAgent:      profile.Agent,
	baseReadOnly:   func(...string) profile.Profile { return profile.ReadOnly() },
	baseMinimal:    func(...string) profile.Profile { return profile.Minimal() },
	baseFullAccess: func(...string) profile.Profile { return profile.FullAccess() },
}

// builtIn lists the switches that a base has on.
var builtIn = map[base][]string{
	baseAgent:      {keyPrivateTemp, keyDropSecrets},
	baseFullAccess: {keyNetwork},
}

// A handler applies one setting.
type handler func(*file, setting)

// handlers has every key but version and extends, which apply before the rest.
var handlers = map[string]handler{
	"workspace":     (*file).setWorkspace,
	"write":         list(unstable.String, (*file).path, profile.Profile.Write),
	"read":          list(unstable.String, (*file).path, profile.Profile.Read),
	"deny":          (*file).deny,
	"protect":       list(unstable.String, protectedName, profile.Profile.Protect),
	"with":          list(unstable.String, oneOf("preset", profile.Presets()), profile.Profile.Use),
	keyNetwork:      toggle(profile.Profile.AllowNetwork),
	"loopback":      toggle(profile.Profile.AllowLoopback),
	keyProxy:        toggle(func(p profile.Profile) profile.Profile { return p.AllowHosts() }),
	"allow-hosts":   implying(keyProxy, list(unstable.String, host, profile.Profile.AllowHosts)),
	"deny-hosts":    list(unstable.String, host, profile.Profile.DenyHosts),
	"allow-ports":   list(unstable.Integer, port, profile.Profile.AllowPorts),
	"allow-sockets": list(unstable.String, (*file).path, profile.Profile.AllowSockets),
	keyPrivateTemp:  toggle(profile.Profile.PrivateTemp),
	keyDropSecrets:  toggle(func(p profile.Profile) profile.Profile { return p.DropSecrets() }),
	"keep-env":      implying(keyDropSecrets, list(unstable.String, variable, profile.Profile.DropSecrets)),
	"kernel-only":   toggle(profile.Profile.KernelOnly),
	"witness":       (*file).setWitness,
	"waive":         list(unstable.String, oneOf("guarantee", profile.Guarantees()), profile.Profile.Waive),
}

var keys = append([]string{keyVersion, keyExtends}, slices.Sorted(maps.Keys(handlers))...)

// apply adds f's settings to those of what it extends.
func (f *file) apply() {
	settings, end, malformed := f.parse()
	find := func(key string) int { return slices.IndexFunc(settings, func(s setting) bool { return s.key == key }) }
	if i := find(keyVersion); i < 0 && malformed == nil {
		f.fail(0, mistakef(fmt.Sprintf("add version = %d", version), "the file has no version"))
	} else if i >= 0 && f.isNewer(settings[i]) {
		return // its other keys may be right for that version
	}
	if i := find(keyExtends); i >= 0 {
		f.extend(settings[i])
	}

	seen := map[string]bool{}
	var off []setting
	for _, s := range settings {
		switch {
		case len(f.problems) == maxProblems:
			return
		case !slices.Contains(keys, s.key):
			f.fail(s.offset, mistakef(suggest(s.key, keys), "unknown key %.100q", s.key))
		case seen[s.key]:
			f.fail(s.offset, mistakef("merge the two", "%s is set twice", s.key))
		case handlers[s.key] != nil:
			handlers[s.key](f, s)
			if s.value.kind == unstable.Bool && !s.value.isTrue() {
				off = append(off, s)
			}
		}
		seen[s.key] = true
	}
	// A profile only grows, so false cannot undo true, and must not seem to.
	for _, s := range off {
		if by, on := f.on[s.key]; on {
			f.fail(s.value.offset, mistakef("remove one of the two", "%s cannot be false, since %s turns it on", s.key, by))
		}
	}
	if malformed != nil {
		f.fail(end, malformed)
	}
}

func (v value) isTrue() bool { return v.text == "true" }

func (f *file) isNewer(s setting) bool {
	if !f.is(s, unstable.Integer) {
		return false
	}
	n, _ := strconv.ParseInt(s.value.text, 0, 64) // out of range, it gives the nearest
	switch {
	case n > version:
		f.fail(s.value.offset, mistakef("upgrade sandexec", "version %d is newer than %d, the latest that this release reads", n, version))
	case n < 1:
		f.fail(s.value.offset, mistakef(fmt.Sprintf("write version = %d", version), "there is no version %d", n))
	}
	return n > version
}

func (f *file) extend(s setting) {
	if !f.is(s, unstable.String) {
		return
	}
	name := s.value.text
	if b := base(name); bases[b] != nil {
		f.base = b
		for _, key := range builtIn[b] {
			f.on[key] = "the base " + name
		}
		return
	}
	m := f.load(f.dir, name)
	if m == nil {
		return
	}
	if errors.Is(m.cause, fs.ErrNotExist) && !strings.ContainsAny(name, `./\`) {
		m = mistakef(suggest(name, slices.Sorted(maps.Keys(bases))), "no such base, and the %w", m.cause)
	}
	f.failValue(s, s.value, m)
}

func (f *file) setWorkspace(s setting) {
	f.workspace = append(f.workspace, items(f, s, unstable.String, (*file).path)...)
	switch {
	case f.base != baseWorkspace && f.base != baseAgent:
		f.fail(s.offset, mistakef(`did you mean "write"?`, "the base %s has no workspace", f.base))
	case s.value.kind == unstable.Array && len(s.value.items) == 0:
		f.fail(s.offset, mistakef("name a directory, or extend read-only", "the workspace is empty"))
	}
}

func (f *file) deny(s setting) {
	f.rules = f.rules.DenyIn(f.dir, items(f, s, unstable.String, (*file).glob)...)
}

func (f *file) setWitness(s setting) {
	if !f.is(s, unstable.String) {
		return
	}
	w, m := oneOf("setting", []profile.Witness{profile.WitnessOff, profile.WitnessWrites, profile.WitnessAll})(f, s.value.text)
	if m != nil {
		f.failValue(s, s.value, m)
	}
	f.rules = f.rules.Witness(w)
}

func list[T any](kind unstable.Kind, c converter[T], add func(profile.Profile, ...T) profile.Profile) handler {
	return func(f *file, s setting) { f.rules = add(f.rules, items(f, s, kind, c)...) }
}

func toggle(turnOn func(profile.Profile) profile.Profile) handler {
	return func(f *file, s setting) {
		if f.is(s, unstable.Bool) && s.value.isTrue() {
			f.rules, f.on[s.key] = turnOn(f.rules), f.name
		}
	}
}

// implying is for a handler that also turns on the switch named key.
func implying(key string, h handler) handler {
	return func(f *file, s setting) {
		h(f, s)
		f.on[key] = s.key + " in " + f.name
	}
}
