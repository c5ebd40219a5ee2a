// Package recipe decides how to enforce a profile on a given host, and what to
// report about it. It makes no system call.
package recipe

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandexec/sandexec/denial"
	"github.com/sandexec/sandexec/launch"
	"github.com/sandexec/sandexec/linux/internal/filter"
	"github.com/sandexec/sandexec/linux/internal/layout"
	"github.com/sandexec/sandexec/linux/internal/sieve"
	"github.com/sandexec/sandexec/linux/internal/wire"
	"github.com/sandexec/sandexec/profile"
)

// A Recipe is a sandbox that has yet to be built.
type Recipe struct {
	Host           Host
	Layout         *layout.Layout // it has no mounts if Bare
	Bare           bool           // there are no namespaces
	PrivateNetwork bool
	Landlock       wire.Landlock // see Layers
	WeakLandlock   bool          // it does not stop a file that is open for reading from being changed
	Broker         wire.Broker
	Remit          Remit
	// Filters go on top of the base. Withheld refuse what the supervisor may ease.
	// Watches only tell it of calls. Unwatched refuse without telling it.
	Filters, Withheld, Watches, Unwatched []filter.Name
	CommandCaps, HelperCaps               uint64
	// OthersUnseen says that the broker may not inspect a command that root starts as another
	// user. Such a command makes its own files where it can, and so gets no openat2.
	OthersUnseen bool
	// Needs are the host's means without which the recipe does not work.
	Needs  Means
	Report launch.Report

	profile *profile.Resolved
	lacks   []string
	regions sieve.Regions
	// entries is the Landlock layer of the thread that serves file calls.
	entries wire.Layer
}

// A Remit says which calls on sockets the supervisor has the broker make.
type Remit struct {
	// Sockets covers new Unix sockets, and every connect.
	Sockets bool
	// Dials covers every connect, on the host's network.
	Dials bool
}

func newRecipe(engine string, p *profile.Resolved, h Host) *Recipe {
	r := &Recipe{Host: h, profile: p, Report: launch.Report{Engine: engine, Enforced: profile.Guarantees(), Profile: p}}
	if p.Network() {
		r.forgo(profile.Network)
	}
	if globs := p.Globs(); globs != nil {
		r.note(fmt.Sprintf("the globs %q cover what matched when the sandbox was built, not what appears later", globs))
	}
	return r
}

// finish adds what all engines have in common.
func (r *Recipe) finish() (*Recipe, error) {
	if r.lacks != nil {
		return nil, Lack{errors.New(strings.Join(r.lacks, "; "))}
	}
	if r.Host.Root {
		r.refuseFileCalls(filter.NoSetID)
	}
	if r.Broker.Files {
		r.brokerFiles()
	}
	r.Broker.Sockets, r.Broker.Root = r.Remit.Sockets || r.Remit.Dials, r.Host.Root
	if r.Broker.Wanted() {
		r.Needs |= Supervision
	} else {
		r.Broker = wire.Broker{}
	}
	r.witness()
	if slices.Contains(r.Watches, filter.Writes) && r.Host.Means&Supervision != 0 && !r.Host.Restarts {
		r.note("before Linux 7.4, a signal whose handler lacks SA_RESTART can now and then fail a file call with EINTR; kernel-only rules that out")
	}
	return r, nil
}

// refuseFileCalls adds a filter that refuses some calls on files.
func (r *Recipe) refuseFileCalls(name filter.Name) {
	if r.profile.KernelOnly() {
		r.Unwatched = append(r.Unwatched, name)
	} else {
		r.Filters = append(r.Filters, name)
	}
}

// A Lack is the error for a guarantee that the host cannot give.
type Lack struct{ error }

// lack reports whether the profile does without g, and otherwise spoils the recipe.
func (r *Recipe) lack(g profile.Guarantee, why string) (waived bool) {
	if waived = r.profile.Waives(g); waived {
		r.forgo(g)
		r.note(fmt.Sprintf("%s is waived: %s", g, why))
	} else {
		r.lacks = append(r.lacks, fmt.Sprintf("%s (or waive %s)", why, g))
	}
	return waived
}

func (r *Recipe) forgo(g profile.Guarantee) {
	r.Report.Enforced = slices.DeleteFunc(r.Report.Enforced, func(e profile.Guarantee) bool { return e == g })
}

func (r *Recipe) note(text string) { r.Report.Notes = append(r.Report.Notes, text) }

func (r *Recipe) watch(name filter.Name) {
	if !slices.Contains(r.Watches, name) {
		r.Watches = append(r.Watches, name)
	}
}

func (r *Recipe) confineSockets() {
	granted := r.profile.Sockets()
	switch {
	case r.Remit.Dials && len(granted) > 0:
		r.lacks = append(r.lacks, "Unix sockets cannot be allowed beside hosts or ports (allow one kind only)")
	case r.Remit.Dials:
		r.Filters = append(r.Filters, filter.NoUnixSockets)
		r.note("to allow hosts or ports shuts Unix sockets, the command's own too; stream socket pairs work")
	case r.Host.Landlock >= abiResolveUnix:
		r.grantSockets(granted)
	case r.profile.Waives(profile.HostSockets):
		r.lack(profile.HostSockets, "the host's Unix sockets can be reached, and under WSL its Windows programs")
	case !r.Bare && r.Host.Means == AllMeans:
		r.Remit.Sockets, r.Broker.OwnNetwork, r.Needs = true, !r.PrivateNetwork, AllMeans
		r.Filters, r.Withheld = append(r.Filters, filter.NoUnixDatagrams), append(r.Withheld, filter.Connects)
		r.watch(filter.Listens)
		r.note("without Landlock ABI 9, the broker makes every connection, and Unix datagram sockets are refused")
	case len(granted) > 0:
		r.lack(profile.HostSockets, fmt.Sprintf("to open only %q of the host's Unix sockets takes Landlock ABI 9, and this kernel has %d", granted, r.Host.Landlock))
	default:
		r.Filters = append(r.Filters, filter.NoUnixSockets)
		r.note("without Landlock ABI 9, shutting the host's Unix sockets shuts the command's own too; " +
			"stream socket pairs work, and waiving host-sockets opens them all")
	}
}

func (r *Recipe) witness() {
	w := r.profile.Witness()
	if w == profile.WitnessOff {
		return
	}
	if !r.profile.KernelOnly() {
		r.watch(filter.Writes)
		r.Report.Witnessed = []denial.Op{denial.Write}
	}
	r.watch(filter.Addresses)
	r.Report.Witnessed = append(r.Report.Witnessed, denial.Connect, denial.Bind, denial.Syscall)
	if r.PrivateNetwork {
		r.watch(filter.Datagrams)
	}
	if w == profile.WitnessAll {
		r.watch(filter.Reads)
		r.Report.Witnessed = append(r.Report.Witnessed, denial.Read)
	}
}

// String describes the sandbox for people.
func (r *Recipe) String() string {
	var b strings.Builder
	namespaces := "user mount pid ipc"
	switch {
	case r.Bare:
		namespaces = "none"
	case r.PrivateNetwork:
		namespaces += " network"
	}
	fmt.Fprintf(&b, "engine: %s\nnamespaces: %s\nlandlock: ABI %d\nseccomp: %s", r.Report.Engine, namespaces, r.Host.Landlock, filter.Base)
	for _, name := range slices.Concat(r.Filters, r.Withheld, r.Unwatched) {
		fmt.Fprintf(&b, " %s", name)
	}
	fmt.Fprintf(&b, "\nwitnessed: %v\n", r.Report.Witnessed)
	for _, dir := range r.regions.Of(wire.BrokerWrites) {
		fmt.Fprintf(&b, "brokered: %q\n", dir)
	}
	for _, dir := range r.regions.Of(wire.BrokerCreates) {
		fmt.Fprintf(&b, "brokered, for new files: %q\n", dir)
	}
	if !r.Bare {
		b.WriteString("mounts:\n")
		for line := range strings.Lines(r.Layout.String()) {
			b.WriteString("  " + line)
		}
	}
	for _, note := range r.Report.Notes {
		fmt.Fprintf(&b, "note: %s\n", note)
	}
	return b.String()
}
