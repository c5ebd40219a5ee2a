package recipe

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sandexec/sandexec/internal/pathtree"
	"github.com/sandexec/sandexec/linux/internal/filter"
	"github.com/sandexec/sandexec/linux/internal/layout"
	"github.com/sandexec/sandexec/linux/internal/sieve"
	"github.com/sandexec/sandexec/linux/internal/wire"
	"github.com/sandexec/sandexec/profile"
)

const unsupervised = "it takes a supervisor, and there can be none here"

// Bare returns the recipe for p with no namespaces. If p has a private temp
// directory, temp is the one that stands in for it.
func Bare(engine string, p *profile.Resolved, h Host, temp string) (*Recipe, error) {
	switch {
	case h.Landlock < abiRefer:
		return nil, Lack{fmt.Errorf("it takes Landlock ABI 2 and this process has %d; use Linux 5.19 or later, with landlock in its lsm= list", h.Landlock)}
	case h.Ungrantable != "":
		return nil, Lack{fmt.Errorf("%q is on 9P, as a Windows drive is under WSL, where Landlock cannot grant it; move it to a Linux file system", h.Ungrantable)}
	}
	r := newRecipe(engine, p, h)
	r.Bare, r.Layout = true, new(layout.Layout)
	rules := p.Rules()
	if temp != "" {
		rules = append(rules, profile.Rule{Path: temp, Access: profile.AccessWrite, Kind: profile.KindDir, Origin: profile.OriginSystem})
	}
	if err := supported(rules); err != nil {
		return nil, err
	}
	r.siftWrites(rules)
	r.siftReads(rules)
	r.confineProcesses()
	r.confineNetwork()
	r.confineSockets()
	if r.CommandCaps = h.Caps & (CapChown | CapFowner | CapDACOverride); h.MapsAll() && h.has(CapSetpcap) {
		r.HelperCaps = CapSetuid | CapSetgid // for SysProcAttr.Credential
	}
	return r.finish()
}

// supported refuses what the engines with namespaces do, so that a profile means
// the same on all.
func supported(rules []profile.Rule) error {
	var problems []error
	for _, rule := range rules {
		if err := layout.Supported(rule); err != nil {
			problems = append(problems, fmt.Errorf("%v: %w", rule, err))
		}
	}
	return errors.Join(problems...)
}

func (r *Recipe) siftWrites(rules []profile.Rule) {
	var writable []wire.Entry
	var guarded, shut []string
	for _, rule := range rules {
		if rule.Access == profile.AccessWrite && !rule.Private {
			writable = append(writable, wire.Entry{Path: rule.Path, Dir: rule.Kind == profile.KindDir})
			if rule.Origin != profile.OriginSystem {
				r.Layout.Watched = append(r.Layout.Watched, rule.Path)
			}
		} else {
			guarded = append(guarded, rule.Path)
		}
		if rule.Private || rule.Kind == profile.KindDevice || pathtree.Contains("/dev", rule.Path) && !pathtree.Contains(wire.SharedMemory, rule.Path) {
			shut = append(shut, rule.Path)
		}
	}
	for _, pin := range r.profile.Pins() {
		guarded = append(guarded, pin.Path)
	}

	refusesTruncation := r.Host.Landlock < abiTruncate
	if refusesTruncation {
		r.note("without Landlock ABI 3 (Linux 6.2), openat2 gives ENOSYS, since it could truncate any file")
	}
	if why := r.whyNoFileBroker(); why != "" {
		if refusesTruncation {
			r.refuseFileCalls(filter.Truncation)
		}
		r.grantWrites(writable, nil, false)
		r.doWithoutBroker(sieve.Divide(r.regions.Of(wire.Kernel), guarded).Of(wire.BrokerWrites), why)
		return
	}
	r.grantWrites(writable, guarded, true)
	for _, path := range shut {
		r.regions[path] = wire.NoWriter
	}
	r.Broker.Files, r.Broker.Policy.Metadata, r.Broker.Policy.Truncation = true, true, refusesTruncation
	r.Filters, r.Withheld = append(r.Filters, filter.NoFileFlags), append(r.Withheld, filter.Metadata)
	if refusesTruncation {
		r.Withheld = append(r.Withheld, filter.Truncation)
	}
	r.grantBroker(wire.Grant{Path: wire.SharedMemory, Access: r.Broker.Layer.Handled, Optional: true})
	r.grantBroker(wire.Grant{Path: wire.Terminals, Access: writeFile, Optional: true})
	r.grantBroker(wire.Grant{Path: "/dev/ptmx", Access: writeFile, Optional: true})
}

// doWithoutBroker is given the writable directories that have something to guard, and why
// there is no broker.
func (r *Recipe) doWithoutBroker(guarding []string, why string) {
	r.note("with no broker there is no /dev/shm, and no new terminal")
	if r.Host.Covered() {
		r.note("an outer sandbox's read-only mounts guard metadata and carve-outs")
		return
	}
	r.lack(profile.Metadata, "modes and times outside the writable paths can be changed: to stop that "+why)
	if len(guarding) > 0 {
		r.lack(profile.CarveOuts, fmt.Sprintf("all of %q can be written: to guard parts %s", guarding, why))
	}
}

func (r *Recipe) siftReads(rules []profile.Rule) {
	l := &r.Landlock.Reads
	l.Handled |= readFile | readDir
	granted, split := sieve.Readable(rules, r.Host.List)
	for _, path := range granted {
		l.Grants = append(l.Grants, wire.Grant{Path: path, Access: readFile, Optional: true})
	}
	for _, rule := range rules {
		switch {
		case rule.Kind == profile.KindDir && !sieve.Hides(rule):
			l.Grants = append(l.Grants, wire.Grant{Path: rule.Path, Access: readDir, Optional: true})
		case rule.Kind == profile.KindMissing && sieve.Hides(rule) && rule.Origin != profile.OriginSystem:
			r.Layout.Absent = append(r.Layout.Absent, rule.Path)
		}
	}
	r.note("the names in a denied directory can be listed, and the host's processes too")

	split = slices.DeleteFunc(split, func(dir string) bool { return !r.profile.AllowsReal(profile.OpWrite, dir) })
	if len(split) > 0 {
		r.Broker.Policy.Reads = r.Broker.Files
		r.note(fmt.Sprintf("%q holds a denied path, so a program that is made in it, or in a new directory there, cannot be run", split[0]))
	}
}

func (r *Recipe) confineNetwork() {
	p := r.profile
	switch {
	case p.Network(), p.Loopback() && r.lack(profile.Network, "a loopback of the command's own takes a namespace"):
		return
	case !p.Proxied() && len(p.Ports()) == 0:
		r.Filters = append(r.Filters, filter.NoIP)
	case r.Host.Means&Supervision == 0:
		r.lack(profile.Network, "every address can be reached: to allow only some "+unsupervised)
		return
	default:
		// Landlock's rules on ports would ignore the address, UDP and Multipath TCP.
		r.Remit.Dials = true
		r.Filters, r.Withheld = append(r.Filters, filter.OnlyTCP), append(r.Withheld, filter.Connects)
	}
	r.note("there is no private loopback, so a command cannot run a local server")
}

func (r *Recipe) confineProcesses() {
	r.Filters, r.Withheld = append(r.Filters, filter.NoSharedIPC), append(r.Withheld, filter.Scheduling)
	r.note("System V IPC and message queues are refused")
	switch {
	case r.Host.Landlock >= abiScopes:
	case r.Host.Means&Supervision != 0:
		r.Filters, r.Withheld = append(r.Filters, filter.NoHiddenSignals), append(r.Withheld, filter.Signals)
	default:
		r.lack(profile.Processes, "other processes can be signalled: below Landlock ABI 6 (Linux 6.12), to stop that "+unsupervised)
		return
	}
	r.confineSignals()
}
