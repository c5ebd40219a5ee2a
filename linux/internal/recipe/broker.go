package recipe

import (
	"path"
	"slices"
	"unicode"

	"github.com/sandexec/sandexec/linux/internal/filter"
	"github.com/sandexec/sandexec/linux/internal/sieve"
	"github.com/sandexec/sandexec/linux/internal/wire"
	"github.com/sandexec/sandexec/profile"
)

// whyNoFileBroker returns why file calls cannot be brokered, or "" if they can.
func (r *Recipe) whyNoFileBroker() string {
	switch {
	case r.profile.KernelOnly():
		return "it takes the broker, which kernel-only rules out; turn that off, or use a host with user namespaces"
	case r.Host.Means&Supervision == 0:
		return unsupervised
	case !r.Host.KillableWait:
		return "it takes the broker, and before Linux 5.19 a signal could have that make a call twice"
	}
	return ""
}

// brokerFiles adds all that a broker of file calls takes, once the regions are known.
func (r *Recipe) brokerFiles() {
	r.Filters = append(r.Filters, filter.NoUnbrokered)
	r.watch(filter.Writes)
	r.watch(filter.Addresses) // a bind makes a name
	r.watch(filter.Identity)
	if r.Broker.Policy.Reads {
		r.watch(filter.Reads)
	}
	// With namespaces the helper has that capability in its own. Without, only root may have
	// it, and the helper must then be able to take it out of the commands' bounding set.
	if !r.Bare || r.HelperCaps != 0 && r.Host.has(CapSysPtrace) {
		r.Broker.Caps = CapSysPtrace
	}
	r.OthersUnseen = r.Host.Root && r.Broker.Caps == 0
	Describe(&r.Broker.Policy, r.profile, r.regions)
}

// Describe gives policy the rules and the pins of p, and the regions.
func Describe(policy *wire.Policy, p *profile.Resolved, regions sieve.Regions) {
	for _, rule := range p.Rules() {
		policy.Rules = append(policy.Rules, wire.Rule{
			Path: rule.Path, Readable: rule.Access >= profile.AccessRead, Writable: rule.Access == profile.AccessWrite,
		})
	}
	for _, writer := range []wire.Writer{wire.NoWriter, wire.Kernel, wire.BrokerCreates, wire.BrokerWrites} {
		for _, dir := range regions.Of(writer) {
			policy.Regions = append(policy.Regions, wire.Region{Path: dir, Writer: writer})
		}
	}
	var letters []rune
	for _, pin := range p.Pins() {
		policy.Pins = append(policy.Pins, pin.Path)
		letters = append(letters, []rune(path.Base(pin.Path))...)
	}
	slices.Sort(letters)
	for _, letter := range slices.Compact(letters) {
		policy.Folds = append(policy.Folds, foldsOf(letter)...)
	}
}

// foldsOf maps every case of letter to one. The helper cannot import package unicode.
func foldsOf(letter rune) (folds []wire.Fold) {
	folded := unicode.ToLower(unicode.ToUpper(letter))
	cases := []rune{letter}
	for other := unicode.SimpleFold(folded); other != folded; other = unicode.SimpleFold(other) {
		cases = append(cases, other)
	}
	if folded == 'i' {
		cases = append(cases, 'İ', 'ı') // Turkish, which SimpleFold leaves out
	}
	for _, from := range cases {
		if from != folded {
			folds = append(folds, wire.Fold{From: uint32(from), To: uint32(folded)})
		}
	}
	return folds
}
