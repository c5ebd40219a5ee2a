package recipe

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sandexec/sandexec/linux/internal/layout"
	"github.com/sandexec/sandexec/profile"
)

// Isolated returns the recipe for p with namespaces, whichever engine makes them.
// If placeholders is set, missing paths are guarded with those and not the broker.
func Isolated(engine string, p *profile.Resolved, h Host, placeholders bool) (_ *Recipe, err error) {
	r := newRecipe(engine, p, h)
	r.PrivateNetwork = !p.Network()
	grants := h.Landlock >= abiRefer && h.Ungrantable == ""

	mayBroker := grants && !placeholders && r.whyNoFileBroker() == ""

	var missing []string
	rules, pins := p.Rules(), p.Pins()
	if mayBroker {
		pins = slices.DeleteFunc(pins, func(pin profile.Pin) bool {
			if pin.Kind == profile.KindMissing {
				missing = append(missing, pin.Path)
			}
			return pin.Kind == profile.KindMissing
		})
	}
	if missing == nil && slices.ContainsFunc(rules, func(rule profile.Rule) bool { return rule.Origin == profile.OriginGit }) {
		// These two are no Lack, or the weaker engine would take over unasked.
		if p.KernelOnly() {
			return nil, errors.New(`kernel-only takes placeholders, which git would trip over; turn it off, or replace the git preset with Write(".git"), which guards nothing`)
		}
		if placeholders {
			return nil, errors.New(`git would trip over placeholders; turn them off, or replace the git preset with Write(".git"), which guards nothing`)
		}
		r.lacks = append(r.lacks, `git would trip over placeholders, and the broker cannot work here (so the git preset cannot; Write(".git") can, and guards nothing)`)
	}
	if r.Layout, err = layout.Plan(rules, pins, p.Links(), h.Copies); err != nil {
		return nil, err
	}

	// Read-only mounts leave two ways to write, which Landlock shuts.
	const open = "named pipes outside the writable paths can be written"
	switch r.WeakLandlock = !grants || h.Landlock < abiTruncate; {
	case h.Landlock < abiRefer:
		r.note("without Landlock ABI 2 (Linux 5.19), " + open)
	case !grants:
		r.note(fmt.Sprintf("Landlock cannot grant %q, which is on 9P, so %s", h.Ungrantable, open))
	case h.Landlock < abiTruncate:
		r.note("without Landlock ABI 3 (Linux 6.2), a read-only input file is passed as a copy")
	}
	if grants {
		r.grantWrites(r.Layout.Writable, missing, mayBroker)
	} else if h.Root {
		r.refuseOpenat2()
	}
	r.confineSignals()
	r.confineSockets()
	r.keepRootsReach()
	return r.finish()
}

// keepRootsReach leaves root able to work in a directory that another user owns.
func (r *Recipe) keepRootsReach() {
	if r.Host.MapsAll() {
		r.CommandCaps = r.Host.Caps & (CapChown | CapFowner)
		r.HelperCaps = CapSetuid | CapSetgid // for SysProcAttr.Credential
	}
	if r.Host.ShutsMasks() {
		r.CommandCaps |= r.Host.Caps & CapDACOverride
	} else if r.Host.Root {
		r.note("root is bound by file modes here, since the caller lacks CAP_SYS_ADMIN or a range of ids")
	}
}
